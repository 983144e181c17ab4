#pragma once

#include "runner/pod/container_manager.hpp"

namespace interlink::runner {

/// Holds the containers together to the pod's own memory limit, until it is cancelled. As the kernel does in a pod's
/// cgroup, it kills the one that holds the most. The files in the pod's tmpfs count too.
task<> enforce_pod_memory_limit(const pod_context* pod, const container_manager* containers);

}  // namespace interlink::runner
