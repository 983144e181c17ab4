#include "runner/shim/cgroup_files.hpp"

#include <fcntl.h>
#include <linux/magic.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <algorithm>

#include "common/io/files.hpp"
#include "runner/shim/root.hpp"

namespace interlink::shim {
namespace {

constexpr unsigned long cgroup_mount_flags = MS_NOSUID | MS_NODEV | MS_NOEXEC;
/// In microseconds, as a kubelet sets them.
constexpr std::int64_t cpu_period = 100'000;
constexpr std::int64_t min_cpu_quota = 1000;

std::int64_t cpu_quota(const cgroup_limits& limits) {
  return std::max(limits.millicpus * (cpu_period / 1000), min_cpu_quota);
}

bool sees_version_2() {
  struct statfs status{};
  return statfs(cgroup_root, &status) == 0 && status.f_type == CGROUP2_SUPER_MAGIC;
}

bool mount_cgroup_tmpfs() { return mount("tmpfs", cgroup_root, "tmpfs", cgroup_mount_flags, "mode=755") == 0; }

}  // namespace

/// False if the directory lacks the file.
bool cgroup_files::cover(const std::string& directory, const std::string& name, const std::string& store) {
  const auto source = cat(store, "/", name);
  const auto target = cat(directory, "/", name);
  if (!sources_.contains(name)) {
    auto made = io::open(source, O_WRONLY | O_CREAT, 0444);
    if (!made) return false;
    sources_[name] = std::move(*made);
  }
  if (mount(source.c_str(), target.c_str(), nullptr, MS_BIND, nullptr) != 0) return false;
  remount_read_only(target);
  return true;
}

/// It makes no cgroup namespace. The machine's mounts would stay first in mountinfo with a root above the namespace's,
/// from which the JVM finds no path.
bool cgroup_files::show_in_version_1(const cgroup_limits& limits, const std::string& store) {
  const auto cgroups = io::read_file("/proc/self/cgroup").value_or("");
  const auto mountinfo = io::read_file("/proc/self/mountinfo", 16 << 20).value_or("");
  bool is_shown = false;
  for (const auto& [name, content] : version_1_files(limits)) {
    for (const auto& directory : controller_directories(cgroups, mountinfo, name.substr(0, name.find('.'))))
      is_shown = cover(directory, name, store) || is_shown;
  }
  return is_shown;
}

/// As under containerd, the process's own cgroup becomes the top.
void cgroup_files::show_in_version_2(const cgroup_limits& limits, const std::string& store) {
  const auto files = version_2_files(limits);
  // Without the tmpfs between them, the kernel refuses a second mount of the hierarchy at the same point.
  const bool is_at_top = unshare(CLONE_NEWCGROUP) == 0 && mount_cgroup_tmpfs() &&
                         mount("cgroup2", cgroup_root, "cgroup2", cgroup_mount_flags | MS_RDONLY, nullptr) == 0;
  const auto cover_at_top = [&](const auto& file) { return cover(cgroup_root, file.first, store); };
  if (is_at_top && std::ranges::all_of(files, cover_at_top)) return;

  // The job's cgroup has no such controller, or there is no cgroup.
  if (!mount_cgroup_tmpfs()) return;
  strings directories{cgroup_root};
  const auto place = own_cgroup(io::read_file("/proc/self/cgroup").value_or(""), "").value_or("/");
  if (place != "/" && !place.contains("..")) directories.push_back(cgroup_root + place);
  for (const auto& directory : directories) {
    (void)io::make_directories(directory, 0755);
    (void)io::write_file(directory + "/cgroup.controllers", "cpu memory\n", 0444);
    for (const auto& [name, content] : files) {
      if (io::write_file(cat(directory, "/", name), content, 0444)) cover(directory, name, store);
    }
  }
  remount_read_only(cgroup_root);
}

std::optional<std::string> own_cgroup(std::string_view cgroups, std::string_view controller) {
  while (!cgroups.empty()) {
    auto line = take_until(cgroups, '\n');
    take_until(line, ':');
    const auto controllers = split(take_until(line, ':'), ",");
    const bool matches = controller.empty() ? controllers.empty() : std::ranges::contains(controllers, controller);
    if (matches) return std::string(line);
  }
  return std::nullopt;
}

strings controller_directories(std::string_view cgroups, std::string_view mountinfo, std::string_view controller) {
  constexpr std::size_t root_column = 3;
  constexpr std::size_t point_column = 4;
  const auto place = own_cgroup(cgroups, controller).value_or("");
  strings directories;
  while (!mountinfo.empty()) {
    const auto line = take_until(mountinfo, '\n');
    if (!line.contains(" - cgroup ")) continue;
    const auto columns = split(line, " ");
    if (columns.size() <= point_column || !std::ranges::contains(split(columns.back(), ","), controller)) continue;
    const auto& point = columns[point_column];
    if (!point.starts_with(cgroup_root) || std::ranges::contains(directories, point)) continue;
    directories.push_back(point);
    const auto root = columns[root_column] == "/" ? "" : columns[root_column];
    if (place != "/" && place.starts_with(root + "/")) directories.push_back(point + place.substr(root.size()));
  }
  return directories;
}

string_map version_1_files(const cgroup_limits& limits) {
  string_map files;
  if (limits.memory > 0) files["memory.limit_in_bytes"] = cat(limits.memory, "\n");
  if (limits.millicpus > 0) {
    files["cpu.cfs_quota_us"] = cat(cpu_quota(limits), "\n");
    files["cpu.cfs_period_us"] = cat(cpu_period, "\n");
  }
  return files;
}

string_map version_2_files(const cgroup_limits& limits) {
  const auto memory = limits.memory > 0 ? cat(limits.memory) : "max";
  const auto quota = limits.millicpus > 0 ? cat(cpu_quota(limits)) : "max";
  return {{"memory.max", memory + "\n"}, {"cpu.max", cat(quota, " ", cpu_period, "\n")}};
}

bool can_write_cgroups() { return sees_version_2() && !is_read_only(cgroup_root); }

void cgroup_files::show(const cgroup_limits& limits, const std::string& store) {
  if (limits.memory == 0 && limits.millicpus == 0) return;
  if (sees_version_2() || !show_in_version_1(limits, store)) show_in_version_2(limits, store);
  update(limits);
}

void cgroup_files::update(const cgroup_limits& limits) const {
  auto contents = version_1_files(limits);
  contents.merge(version_2_files(limits));
  for (const auto& [name, content] : contents) {
    const auto source = sources_.find(name);
    if (source == sources_.end()) continue;
    // In this order, a reader never finds the file empty.
    const auto written = pwrite(source->second.get(), content.data(), content.size(), 0);
    if (written > 0) std::ignore = ftruncate(source->second.get(), written);
  }
}

}  // namespace interlink::shim
