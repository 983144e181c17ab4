#include "runner/htcondor/cgroup_rules.hpp"

#include <algorithm>
#include <array>

#include "common/io/files.hpp"
#include "runner/shim/cgroup_files.hpp"

namespace interlink::runner {

std::string job_cgroup_of(const std::string& own) {
  constexpr std::string_view scope = ".scope";
  if (!own.ends_with(scope)) return own;
  const auto name = own.substr(own.rfind('/') + 1);
  auto parent = io::parent_of(own);
  if (parent.ends_with(cat("/", name.substr(0, name.size() - scope.size()), ".slice"))) return parent;
  return own;
}

bool holds_only(std::string_view procs, const std::vector<int>& own) {
  const auto listed = split(procs, "\n");
  const auto is_own = [&own](const std::string& pid) {
    return std::ranges::contains(own, to_number<int>(pid).value_or(0));
  };
  return !listed.empty() && std::ranges::all_of(listed, is_own);
}

std::string memory_max_below(std::string_view jobs_max, std::int64_t used_outside) {
  // For what the kernel charges to the job's cgroup later, such as the structures of the cgroups below it.
  constexpr std::int64_t margin = 1 << 20;
  const auto limit = to_number(trim(jobs_max));
  if (!limit) return "max";
  return cat(std::max(*limit - used_outside - margin, *limit / 2));
}

oom_killer oom_killer_for(std::string_view condor_version) {
  take_until(condor_version, ' ');
  auto numbers = take_until(condor_version, ' ');
  std::array<int, 3> version{};
  for (int& part : version) part = to_number<int>(take_until(numbers, '.')).value_or(0);
  const bool is_fixed_lts = version >= std::array{24, 0, 8} && version < std::array{24, 1, 0};
  return is_fixed_lts || version >= std::array{24, 8, 1} ? oom_killer::kernel : oom_killer::runner;
}

string_map limit_files(const shim::cgroup_limits& limits, oom_killer killer) {
  auto files = shim::version_2_files(limits);
  if (killer == oom_killer::runner) files["memory.high"] = std::exchange(files["memory.max"], "max\n");
  files["memory.swap.max"] = limits.memory > 0 ? "0\n" : "max\n";
  return files;
}

std::int64_t max_processes(std::int64_t slot_cpus) {
  // Threads count too. This is ample for a program, and keeps a fork loop from using up the machine's ids.
  constexpr std::int64_t for_each_cpu = 4096;
  constexpr std::int64_t kernels_max = 4 << 20;
  return std::clamp<std::int64_t>(slot_cpus, 1, kernels_max / for_each_cpu) * for_each_cpu;
}

std::optional<std::int64_t> cgroup_counter(std::string_view text, std::string_view key) {
  while (!text.empty()) {
    auto line = take_until(text, '\n');
    if (take_until(line, ' ') == key) return to_number(line);
  }
  return std::nullopt;
}

std::optional<cgroup_memory> parse_cgroup_memory(std::string_view current, std::string_view stat) {
  const auto total = to_number(trim(current));
  const auto inactive = cgroup_counter(stat, "inactive_file");
  if (!total || !inactive) return std::nullopt;
  const auto part = [stat](std::string_view key) { return cgroup_counter(stat, key).value_or(0); };
  // A sum, since memory.current is more recent than memory.stat: their difference could take new cache for data.
  // Linux before 5.18 has no total of the kernel's own.
  const auto kernels = std::max(part("kernel") - part("slab_reclaimable"),
                                part("kernel_stack") + part("pagetables") + part("slab_unreclaimable"));
  return cgroup_memory{.working_set = std::max<std::int64_t>(*total - *inactive, 0),
                       .unreclaimable = part("anon") + part("shmem") + part("sock") + kernels};
}

}  // namespace interlink::runner
