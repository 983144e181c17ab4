#pragma once

#include "runner/shim/cgroup_files.hpp"
#include "runner/shim/protocol.hpp"

/// What a container sees of /proc and /sys. It needs the privilege of the pod's user namespace, and without that
/// changes nothing. A volume of the pod's is never covered.
namespace interlink::shim {

/// Hides and write-protects the paths that containerd does, and has the cgroup files show the container's limits.
void mask_kernel_files(const start_request& start, cgroup_files& shown);
/// The part for /proc, to be repeated where that is mounted anew.
void mask_proc(const start_request& start);

}  // namespace interlink::shim
