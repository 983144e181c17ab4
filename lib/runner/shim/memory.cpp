#include "runner/shim/memory.hpp"

#include <sys/statvfs.h>

#include "common/io/files.hpp"

namespace interlink::shim {
namespace {

/// Two `Name: N kB` lines of a file in /proc.
std::optional<held_memory> read_usage(int pid, std::string_view file, std::string_view anonymous,
                                      std::string_view shared) {
  const auto text = io::read_file(cat("/proc/", pid, "/", file)).value_or("");
  std::optional<held_memory> found;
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

held_memory resident(int pid) { return read_usage(pid, "status", "RssAnon", "RssShmem").value_or(held_memory{}); }

held_memory proportional(int pid) {
  return read_usage(pid, "smaps_rollup", "Pss_Anon", "Pss_Shmem").value_or(resident(pid));
}

/// Nobody can tell which container wrote a file, so each answers only for what the others cannot.
std::int64_t charge_for_files(const memory_budget& budget) {
  return std::max<std::int64_t>(bytes_in_directories(budget.shared_directories) - budget.others_limits, 0);
}

}  // namespace

held_memory memory_held_by(const std::vector<int>& processes, page_count how) {
  held_memory total;
  std::int64_t largest_anonymous = 0;
  for (const int pid : processes) {
    const auto whole = resident(pid);
    const auto each = how == page_count::resident ? whole : proportional(pid);
    largest_anonymous = std::max(largest_anonymous, whole.anonymous);
    total.anonymous += each.anonymous;
    total.shared += each.shared;
  }
  // A child that is forked or ends during the count takes its share of its parent's pages with it.
  total.anonymous = std::max(total.anonymous, largest_anonymous);
  return total;
}

std::int64_t bytes_in_directories(const strings& directories) {
  std::int64_t bytes = 0;
  for (const auto& directory : directories) {
    struct statvfs status{};
    if (statvfs(directory.c_str(), &status) == 0)
      bytes += static_cast<std::int64_t>((status.f_blocks - status.f_bfree) * status.f_frsize);
  }
  return bytes;
}

std::int64_t total_memory(held_memory processes, std::int64_t files) {
  // Shared pages are often those of the files.
  return processes.anonymous + std::max(processes.shared, files);
}

std::int64_t memory_in_use(const std::vector<int>& processes, const memory_budget& budget) {
  return total_memory(memory_held_by(processes, page_count::proportional), charge_for_files(budget));
}

bool exceeds(const std::vector<int>& processes, const memory_budget& budget) {
  // The exact figure is dear, so it comes second.
  const auto at_most = total_memory(memory_held_by(processes, page_count::resident), charge_for_files(budget));
  return at_most > budget.limit && memory_in_use(processes, budget) > budget.limit;
}

}  // namespace interlink::shim
