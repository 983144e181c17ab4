#include "container/memory.hpp"

#include <sys/statvfs.h>

#include "os/files.hpp"

namespace interlink::container {
namespace {

struct usage {
  std::int64_t anonymous = 0;
  std::int64_t shared = 0;
};

/// Two `Name: N kB` lines of a file in /proc.
std::optional<usage> read_usage(int pid, std::string_view file, std::string_view anonymous, std::string_view shared) {
  const auto text = os::read_file(cat("/proc/", pid, "/", file)).value_or("");
  std::optional<usage> found;
  for (std::string_view rest = text; !rest.empty();) {
    auto line = take_until(rest, '\n');
    const auto name = take_until(line, ':');
    if (name != anonymous && name != shared) continue;
    if (!found) found.emplace();
    auto& bytes = name == anonymous ? found->anonymous : found->shared;
    bytes = 1024 * to_number(trim(take_until(line, 'k'))).value_or(0);
  }
  return found;
}

usage resident(int pid) { return read_usage(pid, "status", "RssAnon", "RssShmem").value_or(usage{}); }

usage proportional(int pid) { return read_usage(pid, "smaps_rollup", "Pss_Anon", "Pss_Shmem").value_or(resident(pid)); }

/// Nobody can tell which container wrote a file, so each answers only for what the others cannot.
std::int64_t charge_for_files(const memory_budget& budget) {
  std::int64_t bytes = 0;
  for (const auto& folder : budget.shared_folders) {
    struct statvfs status{};
    if (statvfs(folder.c_str(), &status) == 0)
      bytes += static_cast<std::int64_t>((status.f_blocks - status.f_bfree) * status.f_frsize);
  }
  return std::max<std::int64_t>(bytes - budget.others_limits, 0);
}

std::int64_t total_of(const std::vector<int>& processes, std::int64_t files, usage (*measure)(int)) {
  usage total;
  for (const int pid : processes) {
    const auto each = measure(pid);
    total.anonymous += each.anonymous;
    total.shared += each.shared;
  }
  // Shared pages are often those of the files.
  return total.anonymous + std::max(total.shared, files);
}

}  // namespace

std::int64_t memory_in_use(const std::vector<int>& processes, const memory_budget& budget) {
  return total_of(processes, charge_for_files(budget), proportional);
}

bool exceeds(const std::vector<int>& processes, const memory_budget& budget) {
  // This counts the pages of forked processes several times. The exact figure is dear, so it comes second.
  const bool may_exceed = total_of(processes, charge_for_files(budget), resident) > budget.limit;
  return may_exceed && memory_in_use(processes, budget) > budget.limit;
}

}  // namespace interlink::container
