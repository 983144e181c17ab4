#include "runner/htcondor/cgroup.hpp"

#include <unistd.h>

#include <algorithm>

#include "common/io/files.hpp"
#include "runner/htcondor/cgroup_rules.hpp"
#include "runner/shim/cgroup_files.hpp"

namespace interlink::runner {

strings oom_counter_files(std::string_view cgroups, std::string_view mountinfo) {
  constexpr std::size_t root_column = 3;
  constexpr std::size_t point_column = 4;
  strings files;
  while (!mountinfo.empty()) {
    const auto line = take_until(mountinfo, '\n');
    const auto columns = split(line, " ");
    if (columns.size() <= point_column) continue;
    const bool is_version_2 = line.contains(" - cgroup2 ");
    const bool is_version_1 =
        line.contains(" - cgroup ") && std::ranges::contains(split(columns.back(), ","), "memory");
    if (!is_version_1 && !is_version_2) continue;
    const auto place = shim::own_cgroup(cgroups, is_version_2 ? "" : "memory");
    const auto root = columns[root_column] == "/" ? "" : columns[root_column];
    if (!place || !place->starts_with(root)) continue;
    const auto directory = columns[point_column] + place->substr(root.size());
    files.push_back(directory + (is_version_2 ? "/memory.events" : "/memory.oom_control"));
    // HTCondor may put the job into a child of the cgroup that has the memory controller.
    if (is_version_2) files.push_back(io::parent_of(directory) + "/memory.events");
  }
  return files;
}

task<> await_own_cgroup() {
  const auto starters = io::read_file(cat("/proc/", getppid(), "/cgroup")).value_or("");
  const auto may_yet_move = [&] {
    return starters.contains(":memory:") && io::read_file("/proc/self/cgroup") == starters;
  };
  for (const auto deadline = steady_now() + 500ms; may_yet_move() && steady_now() < deadline;)
    co_await io::sleep_for(5ms);
}

std::int64_t oom_kills() {
  const auto cgroups = io::read_file("/proc/self/cgroup").value_or("");
  const auto mounts = io::read_file("/proc/self/mountinfo", 16 << 20).value_or("");
  for (const auto& path : oom_counter_files(cgroups, mounts)) {
    if (const auto kills = cgroup_counter(io::read_file(path).value_or(""), "oom_kill")) return *kills;
  }
  return 0;
}

}  // namespace interlink::runner
