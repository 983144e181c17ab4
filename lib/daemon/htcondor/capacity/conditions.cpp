#include "daemon/htcondor/capacity/conditions.hpp"

#include "common/util/text.hpp"

namespace interlink::capacity {
namespace {

constexpr std::uint64_t one_mebibyte = std::uint64_t{1} << 20;
constexpr std::uint64_t one_gibibyte = std::uint64_t{1} << 30;

check_result not_measured(std::string why) { return {std::nullopt, "NotMeasured", std::move(why)}; }

std::string describe_space(const disk_space& space) {
  auto amounts = cat(space.free_bytes / one_mebibyte, "Mi");
  if (space.inodes > 0) amounts += cat(" and ", space.free_inodes, " inodes");
  return cat("the data directory has ", amounts, " free");
}

std::optional<std::int64_t> available_kibibytes(std::string_view meminfo) {
  while (!meminfo.empty()) {
    const auto words = split(take_until(meminfo, '\n'), " ");
    if (words.size() > 1 && words[0] == "MemAvailable:") return to_number(words[1]);
  }
  return std::nullopt;
}

}  // namespace

void condition::update(check_result found, timestamp now) {
  const bool is_first_check = transition == 0;
  if (is_first_check || found.holds != last.holds) transition = now;
  heartbeat = now;
  last = std::move(found);
}

check_result memory_pressure(std::string_view meminfo) {
  constexpr std::int64_t kubelet_threshold_mib = 100;
  const auto kibibytes = available_kibibytes(meminfo);
  if (!kibibytes) return not_measured("/proc/meminfo does not give the available memory");

  const auto mebibytes = *kibibytes / 1024;
  const auto message = cat("the daemon's machine has ", mebibytes, "Mi of memory available");
  if (mebibytes < kubelet_threshold_mib) return {true, "InsufficientMemory", message};
  return {false, "SufficientMemory", message};
}

check_result disk_pressure(const result<disk_space>& space) {
  if (!space) return not_measured(space.error().message);
  // A share alone would cry wolf on a large file system, and an amount alone on a small one.
  const bool low_on_bytes = space->free_bytes < space->bytes / 10 && space->free_bytes < one_gibibyte;
  const bool low_on_inodes = space->free_inodes < space->inodes / 20 && space->free_inodes < 100'000;
  if (low_on_bytes || low_on_inodes) return {true, "DataFolderLow", describe_space(*space)};
  return {false, "NoDiskPressure", describe_space(*space)};
}

check_result out_of_disk(const result<disk_space>& space) {
  if (!space) return not_measured(space.error().message);
  // A total of zero means that the file system sets no limit.
  const bool out_of_bytes = space->bytes > 0 && space->free_bytes < one_mebibyte;
  const bool out_of_inodes = space->inodes > 0 && space->free_inodes < 16;
  if (out_of_bytes || out_of_inodes) return {true, "DataFolderFull", describe_space(*space)};
  return {false, "SufficientDisk", describe_space(*space)};
}

}  // namespace interlink::capacity
