#include "runner/pod/disk_stats.hpp"

#include <sys/stat.h>
#include <sys/statvfs.h>

#include <algorithm>
#include <filesystem>

namespace interlink::runner {
namespace {

/// It blocks, and follows no links below the directory.
std::optional<link::disk_usage> measure_place(const storage_place& place, const std::atomic<bool>& is_stopped) {
  namespace fs = std::filesystem;
  struct statvfs disk{};
  if (statvfs(place.directory.c_str(), &disk) != 0) return std::nullopt;

  std::int64_t bytes = 0;
  std::uint64_t entries = 1;  // the directory itself
  std::error_code failure;
  fs::recursive_directory_iterator each(place.directory, fs::directory_options::skip_permission_denied, failure);
  for (const fs::recursive_directory_iterator end; !failure && each != end; each.increment(failure)) {
    if (is_stopped) return std::nullopt;
    struct stat status{};
    if (lstat(each->path().c_str(), &status) != 0) continue;
    const auto names = S_ISDIR(status.st_mode) ? 1 : std::max<std::int64_t>(status.st_nlink, 1);  // NOLINT
    bytes += status.st_blocks * 512 / names;
    ++entries;
  }
  return link::disk_usage{.name = place.name,
                          .measured = wall_now(),
                          .used_bytes = static_cast<std::uint64_t>(std::max<std::int64_t>(bytes - place.uncounted, 0)),
                          .used_inodes = entries,
                          .capacity_bytes = disk.f_blocks * disk.f_frsize,
                          .available_bytes = disk.f_bavail * disk.f_frsize,
                          .inodes = disk.f_files,
                          .free_inodes = disk.f_ffree,
                          .in_memory = place.in_memory};
}

}  // namespace

task<> disk_stats::measure(std::vector<storage_place> places) {
  std::map<std::string, link::disk_usage> found;
  duration took{};
  co_await io::offload_reading([&] {
    const auto began = steady_now();
    for (const auto& each : places) {
      if (auto usage = measure_place(each, is_stopped_)) found[each.directory] = std::move(*usage);
    }
    took = steady_now() - began;
  });
  by_directory_ = std::move(found);
  took_ = took;
  ended_ = steady_now();
}

std::optional<link::disk_usage> disk_stats::find(const storage_place& place) const {
  const auto found = by_directory_.find(place.directory);
  if (found == by_directory_.end()) return std::nullopt;
  return found->second;
}

}  // namespace interlink::runner
