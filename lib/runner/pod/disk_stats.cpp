#include "runner/pod/disk_stats.hpp"

#include <sys/statvfs.h>

#include <algorithm>

#include "runner/image/disk_limit.hpp"

namespace interlink::runner {
namespace {

/// It blocks, and follows no links below the directory.
std::optional<link::disk_usage> measure_place(const storage_place& place, const std::atomic<bool>& is_stopped) {
  struct statvfs disk{};
  if (statvfs(place.directory.c_str(), &disk) != 0) return std::nullopt;

  const auto [bytes, entries] = image::measure_tree(place.directory, is_stopped);
  if (is_stopped) return std::nullopt;
  return link::disk_usage{.name = place.name,
                          .measured = wall_now(),
                          .used_bytes = static_cast<std::uint64_t>(std::max<std::int64_t>(bytes - place.uncounted, 0)),
                          .used_inodes = entries + 1,  // with the directory itself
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
