#pragma once

#include "common/io/files.hpp"

/// PID namespaces that several containers are in: the pod's, or that of an ephemeral container's target.
namespace interlink::shim {

/// Mounts the /proc of this process's PID namespace over the one that is there.
bool mount_proc();

/// Forks into the namespace, and returns in the child alone, unless it fails before the fork. The child is a subreaper,
/// so the container's processes are still its descendants.
///
/// Other containers can stop or kill that child. So the parent stays outside, out of their sight, and continues it.
/// Once the child has ended or `supervisor` has hung up, the parent kills what is left of the container, and exits.
result<> join_pid_namespace(io::file pid_namespace, const io::file& supervisor);

}  // namespace interlink::shim
