#pragma once

#include "runner/shim/protocol.hpp"

/// The groups of a user other than root, in the user namespace that it gets below the pod's. No IO.
namespace interlink::shim {

/// Whether a process's uid_map or gid_map has the id on its inner side.
bool is_mapped(std::uint32_t id, std::string_view map);

/// The groups that a process takes in the pod's namespace, and the map by which they get the container's ids.
struct group_mapping {
  std::uint32_t group = 0;
  std::vector<std::uint32_t> supplementary_groups;
  std::string map;
};

/// Whether `user` needs more than the job's group under another id.
bool needs_group_mapping(const start_request& start, const account& user);
/// `pods_map` is the gid_map of the pod's namespace. A process that takes other groups loses the job's own for good,
/// so `job_has_groups` says whether there are any beside the first. A failure says why the user goes without.
result<group_mapping> map_groups(const start_request& start, const account& user, std::string_view pods_map,
                                 bool job_has_groups);

}  // namespace interlink::shim
