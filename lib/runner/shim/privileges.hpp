#pragma once

#include "runner/shim/groups.hpp"

/// What a process may do. Each call holds for this process and for all that it starts.
namespace interlink::shim {

/// Has this process's user and group go by these ids, in a user namespace of its own. The process must have one thread.
result<> map_own_ids(std::uint32_t user, std::uint32_t group);
/// The same, with the groups of `mapping`. The process must be root in the pod's namespace. After a failure it is still
/// there, with the job's group, unless the fault is `fault::unavailable`.
result<> map_own_ids(std::uint32_t user, const group_mapping& mapping);
/// Whether this process has a group beside its first.
bool has_supplementary_groups();
/// Gives up every capability but those in the mask.
result<> limit_capabilities(std::uint64_t mask);
result<> forbid_escalation();

/// Makes the calls that change owners and ids succeed and do nothing, for a root that has only one id to give out.
result<> emulate_root();
/// Refuses the calls that a container engine's default profile refuses: mounts, namespaces, key rings and the like.
result<> apply_default_seccomp();

}  // namespace interlink::shim
