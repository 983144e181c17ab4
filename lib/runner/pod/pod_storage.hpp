#pragma once

#include "runner/pod/container_manager.hpp"
#include "runner/pod/disk_stats.hpp"

namespace interlink::runner {

storage_place layer_of(const container_run& run);
/// The emptyDirs and projected volumes. The machine's own directories are not the pod's to measure.
std::vector<storage_place> own_volumes(const job& self);

/// Measures the emptyDirs and writable layers that a limit applies to, and evicts the pod once it is over one.
task<> enforce_storage_limits(const pod_context* pod, container_manager* containers);

}  // namespace interlink::runner
