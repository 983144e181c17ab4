#pragma once

#include "cli/pod_view.hpp"
#include "common/link/messages.hpp"
#include "daemon/config/settings.hpp"

namespace interlink::cli {

/// A connection to the daemon whose streams go to one pod.
struct pod_call {
  pod_view pod;
  std::shared_ptr<link::multiplexer> streams;
};

/// `name` is NAMESPACE/NAME or a UID.
task<result<pod_call>> call_pod(const config::settings* config, std::string name);

}  // namespace interlink::cli
