#include "runner/memory.hpp"

#include "os/files.hpp"

namespace interlink::runner {
namespace {

/// The sum of two `Name: N kB` lines of a file in /proc, in bytes.
std::optional<std::int64_t> proc_bytes(int pid, std::string_view file, std::string_view first,
                                       std::string_view second) {
  const auto text = os::read_file(cat("/proc/", pid, "/", file)).value_or("");
  std::optional<std::int64_t> total;
  for (std::string_view rest = text; !rest.empty();) {
    auto line = take_until(rest, '\n');
    const auto name = take_until(line, ':');
    if (name != first && name != second) continue;
    total = total.value_or(0) + (1024 * to_number(trim(take_until(line, 'k'))).value_or(0));
  }
  return total;
}

std::int64_t resident(int pid) { return proc_bytes(pid, "status", "RssAnon", "RssShmem").value_or(0); }

}  // namespace

bool uses_more_than(const std::vector<int>& processes, std::int64_t limit) {
  std::int64_t total = 0;
  for (const int pid : processes) total += resident(pid);
  if (total <= limit) return false;
  // That counted the pages of forked processes several times. The exact figure is dear, so it comes second.
  total = 0;
  for (const int pid : processes)
    total += proc_bytes(pid, "smaps_rollup", "Pss_Anon", "Pss_Shmem").value_or(resident(pid));
  return total > limit;
}

}  // namespace interlink::runner
