#pragma once

#include "runner/job.hpp"

namespace interlink::runner {

/// Makes the job's own volumes, with their files. Without the right to mount, all are on the job's disk.
result<> lay_out_volumes(const job& self, bool may_mount);
result<> update_volume(const job& self, const std::string& name, const std::vector<plan::file>& files);
/// Where one of them lies.
std::string volume_folder(const job& self, std::string_view name);

/// Resolves `path`, of which only a leading part need exist. Fails with `fault::forbidden` if there are `roots` and its
/// links lead to below none of them.
result<std::string> confined(const std::string& path, const strings& roots);

struct bind {
  std::string source;
  std::string target;
  bool read_only = false;
};

/// What to bind for a container that starts now, outer mounts first. Missing sub-paths and mount points are made.
/// `folder` is the run's own.
result<std::vector<bind>> resolve_mounts(const job& self, const plan::container& container, const std::string& folder);

}  // namespace interlink::runner
