#include "runner/image/disk_limit.hpp"

#include <sys/stat.h>
#include <sys/statvfs.h>

#include <algorithm>
#include <filesystem>

#include "common/io/child.hpp"

namespace interlink::image {
namespace {

constexpr duration free_space_period = 20ms;
/// For a file system whose free space lags behind the writes, as on a network.
constexpr duration max_unmeasured_time = 30s;
/// So that a directory just below its limit is not measured all the time.
constexpr std::int64_t min_unmeasured_bytes = 4 << 20;

}  // namespace

tree_size measure_tree(const std::string& directory, const std::atomic<bool>& is_stopped) {
  namespace fs = std::filesystem;
  tree_size size;
  std::error_code failure;
  fs::recursive_directory_iterator each(directory, fs::directory_options::skip_permission_denied, failure);
  for (const fs::recursive_directory_iterator end; !failure && each != end && !is_stopped; each.increment(failure)) {
    struct stat status{};
    if (lstat(each->path().c_str(), &status) != 0) continue;
    const auto names = S_ISDIR(status.st_mode) ? 1 : std::max<std::int64_t>(status.st_nlink, 1);  // NOLINT
    size.bytes += status.st_blocks * 512 / names;
    ++size.entries;
  }
  return size;
}

std::int64_t free_disk(const std::string& directory) {
  struct statvfs status{};
  const bool is_known = statvfs(directory.c_str(), &status) == 0 && status.f_blocks != 0;
  return is_known ? static_cast<std::int64_t>(status.f_bavail * status.f_frsize) : INT64_MAX;
}

task<result<int>> run_within_disk_limit(strings arguments, std::string directory, std::int64_t limit) {
  auto free_before = free_disk(directory);
  const io::command call{.arguments = std::move(arguments)};
  auto process = io::child::start(call, {0, 1, 2});
  if (!process) co_return std::unexpected(process.error());

  // Walking the directory is dear, and the disk's free space is cheap to read. So the directory is measured only when
  // the disk has lost as much as the directory had room for.
  auto room = limit;
  for (auto measured_at = steady_now();;) {
    const auto code = co_await process->wait_until(steady_now() + free_space_period);
    const auto free_now = free_disk(directory);
    room -= std::max<std::int64_t>(std::exchange(free_before, free_now) - free_now, 0);
    if (!code && room > 0 && steady_now() < measured_at + max_unmeasured_time) continue;

    process->signal_group(SIGSTOP);
    const auto used = measure_tree(directory).bytes;
    if (used > limit) {
      co_return fail(cat("it takes more than the ", limit >> 20, "Mi of disk that it may have here ",
                         "(Job.DefaultDisk, or with ImageCacheFolder ImageCacheSize)"));
    }
    if (code) co_return *code;
    process->signal_group(SIGCONT);
    room = std::max(limit - used, min_unmeasured_bytes);
    measured_at = steady_now();
  }
}

}  // namespace interlink::image
