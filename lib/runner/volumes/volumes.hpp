#pragma once

#include "runner/htcondor/job.hpp"
#include "runner/volumes/checked_path.hpp"
#include "runner/volumes/memory_directory.hpp"

namespace interlink::runner {

/// A file system in memory, which every user may write to. 0 is no limit.
result<> mount_memory(const std::string& directory, std::int64_t size_limit);

/// Makes the job's own volumes, with their files. Projected volumes lie in memory, since they hold Secrets and tokens:
/// each in a tmpfs of its own, or without the right to mount in `memory`. With neither, all are on the job's disk.
/// They and all files that are made in them belong to `group`, if there is one.
result<> lay_out_volumes(const job& self, bool may_mount, const memory_directory* memory = nullptr,
                         std::optional<std::uint32_t> group = {});
result<> update_volume(const job& self, const std::string& name, const std::vector<plan::file>& files);
/// Why a host path that is to be a socket or a device is none; empty if all are. Their makers may yet come.
std::string missing_special_file(const plan::pod_plan& plan);
/// Where one of them lies.
std::string volume_directory(const job& self, std::string_view name);

/// A bind mount for the runtime to make.
struct bind {
  std::string source;
  std::string target;
  bool read_only = false;
  bool is_image = false;  // other pods may have it too, so nothing is made in it
};

/// The volumes of one run of a container. It must outlive the container's start.
struct container_mounts {
  std::vector<bind> binds;                     // outer mounts first
  std::vector<shim::expected_mount> expected;  // for the shim to check
  std::vector<io::file> sources;               // while they are open, no other file gets their inode numbers
  std::vector<pinned_mount> pins;
};

/// What to bind for a container that starts now. Missing sub-paths and mount points are made, except in an image.
/// `pulled_volumes` has the directory of each image volume from a registry, by name.
result<container_mounts> resolve_mounts(const job& self, const plan::container& container, bool may_mount,
                                        const string_map& pulled_volumes = {});

}  // namespace interlink::runner
