#pragma once

#include "common/plan/plan.hpp"

/// When a kubelet evicts a pod for its own limits on storage. No IO.
namespace interlink::lifecycle {

/// In bytes, by name. What is not listed takes nothing.
struct storage_usage {
  std::map<std::string, std::int64_t, std::less<>> empty_dirs;
  std::map<std::string, std::int64_t, std::less<>> layers;  // of the running containers
};

/// The ephemeral-storage limits of the containers that run at the same time, added up. 0 if none has one.
std::int64_t pod_storage_limit(const plan::pod_plan& plan);
bool has_storage_limit(const plan::pod_plan& plan);
/// The kubelet's message for the first limit that is exceeded, if any is.
std::optional<std::string> exceeded_storage_limit(const plan::pod_plan& plan, const storage_usage& usage);

}  // namespace interlink::lifecycle
