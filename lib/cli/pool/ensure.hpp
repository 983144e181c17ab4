#pragma once

#include "cli/pool/spec.hpp"
#include "common/io/loop.hpp"

/// Changes to a cluster, all through kubectl.
namespace interlink::pool {

/// Takes one line for each step. No line holds a credential.
using reporter = void (*)(std::string_view);

/// Makes the ConfigMap, the Secret, the Service, the claim and the workload match the spec, in that order. The
/// ConfigMap owns the rest. A Secret that exists keeps its content, and nothing is written if a name is another
/// object's. Nor is anything written if a submit pod would be replaced whose queue is in an emptyDir and may hold jobs,
/// unless `discard_queue` is set.
task<result<>> ensure(const spec* pool, bool discard_queue, reporter report);
/// Makes the Secret alone, unless it exists.
task<result<>> ensure_secret(const spec* pool, reporter report);
task<result<>> wait_until_ready(const spec* pool, duration limit, reporter report);

}  // namespace interlink::pool
