#include "runner/shim/masks.hpp"

#include <sys/mount.h>

#include <algorithm>
#include <array>

#include "common/io/files.hpp"
#include "runner/shim/root.hpp"

namespace interlink::shim {
namespace {

constexpr std::array masked_in_proc{"/proc/acpi",       "/proc/asound",      "/proc/interrupts",    "/proc/kcore",
                                    "/proc/keys",       "/proc/sched_debug", "/proc/latency_stats", "/proc/scsi",
                                    "/proc/timer_list", "/proc/timer_stats"};
constexpr std::array read_only_in_proc{"/proc/bus", "/proc/fs", "/proc/irq", "/proc/sys", "/proc/sysrq-trigger"};
/// A masked directory that every kernel has. What lies beneath its mask is mounted, and out of the container's reach.
constexpr const char* hidden_store = "/sys/firmware";
constexpr unsigned long mask_flags = MS_NOSUID | MS_NODEV | MS_NOEXEC;

/// Whether one of the two lies in the other.
bool overlaps_a_volume(const start_request& start, std::string_view path) {
  return std::ranges::any_of(start.mounts, [directory = cat(path, "/")](const expected_mount& each) {
    return directory.starts_with(each.path + "/") || each.path.starts_with(directory);
  });
}

/// Not every kernel has every path.
void mask_path(const start_request& start, const char* path) {
  if (overlaps_a_volume(start, path)) return;
  if (io::is_directory(path)) {
    mount("tmpfs", path, "tmpfs", mask_flags | MS_RDONLY, "mode=755");
  } else {
    mount("/dev/null", path, nullptr, MS_BIND, nullptr);
  }
}

/// The kernel lets a nested user namespace mount proc or sysfs only while a mount of it is uncovered. Apptainer in a
/// pod needs that, and so does a command that is to be process 1.
void keep_uncovered_mounts() {
  const auto proc = cat(hidden_store, "/proc");
  const auto sys = cat(hidden_store, "/sys");
  if (io::make_directories(proc)) mount("/proc", proc.c_str(), nullptr, MS_BIND | MS_REC, nullptr);
  // A bind would list the cgroups a second time. This works where the pod has a network namespace.
  if (io::make_directories(sys)) mount("sysfs", sys.c_str(), "sysfs", mask_flags, nullptr);
}

}  // namespace

void mask_proc(const start_request& start) {
  for (const auto* path : masked_in_proc) mask_path(start, path);
  for (const auto* path : read_only_in_proc) {
    const bool is_bound = !overlaps_a_volume(start, path) && mount(path, path, nullptr, MS_BIND | MS_REC, nullptr) == 0;
    if (is_bound) remount_read_only(path);
  }
}

void mask_kernel_files(const start_request& start, cgroup_files& shown) {
  if (overlaps_a_volume(start, hidden_store)) return;
  if (mount("tmpfs", hidden_store, "tmpfs", mask_flags, "mode=755,size=1m") != 0) return;
  keep_uncovered_mounts();
  if (!overlaps_a_volume(start, cgroup_root)) shown.show(start.shown_limits, hidden_store);
  mask_path(start, hidden_store);
  mask_path(start, "/sys/devices/virtual/powercap");
  remount_read_only("/sys");
  mask_proc(start);
}

}  // namespace interlink::shim
