#pragma once

#include <map>

#include "common/io/files.hpp"
#include "runner/shim/protocol.hpp"

/// The JVM, Go and Dask size themselves by a cgroup's files. A container has no cgroup of its own, or one whose limits
/// are out of its sight, so files with its limits are laid over those that it sees.
namespace interlink::shim {

inline constexpr const char* cgroup_root = "/sys/fs/cgroup";

/// Whether this process sees cgroups of version 2 on a mount that takes writes.
bool can_write_cgroups();

/// A process's place among the cgroups of version 2, or with `controller` among those of version 1. `cgroups` is its
/// /proc/self/cgroup.
std::optional<std::string> own_cgroup(std::string_view cgroups, std::string_view controller);
/// Where programs look for a controller of version 1: at the top of its hierarchy, and in the process's own cgroup.
strings controller_directories(std::string_view cgroups, std::string_view mountinfo, std::string_view controller);

/// The files that state the limits, by name.
string_map version_1_files(const cgroup_limits& limits);
string_map version_2_files(const cgroup_limits& limits);

/// The files that a container sees. They are read-only there, and stay open here for a resize.
class cgroup_files {
 public:
  /// Their content is kept in the directory `store`. What the machine does not allow is left as it is.
  void show(const cgroup_limits& limits, const std::string& store);
  /// Rewrites those that are shown, which takes no privilege.
  void update(const cgroup_limits& limits) const;

 private:
  bool cover(const std::string& directory, const std::string& name, const std::string& store);
  bool show_in_version_1(const cgroup_limits& limits, const std::string& store);
  void show_in_version_2(const cgroup_limits& limits, const std::string& store);

  std::map<std::string, io::file> sources_;  // by name
};

}  // namespace interlink::shim
