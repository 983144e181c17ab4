#pragma once

#include "runner/pod/container_manager.hpp"

namespace interlink::runner {

/// Measures the emptyDirs and writable layers that a limit applies to, and evicts the pod once it is over one.
task<> enforce_storage_limits(const pod_context* pod, container_manager* containers);

}  // namespace interlink::runner
