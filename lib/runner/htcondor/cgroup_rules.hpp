#pragma once

#include "runner/shim/protocol.hpp"

/// The decisions about cgroups of version 2, apart from the files that they are read from and written to.
namespace interlink::runner {

/// The cgroup that holds a job's limits, given the one that the job starts in. Since 24.8.1, HTCondor starts a job in
/// NAME.scope, and limits and delegates the NAME.slice above it.
std::string job_cgroup_of(const std::string& own);
/// Whether a cgroup.procs lists processes, and only those of `own`. Any other makes it a cgroup that the job shares,
/// such as a pilot's or a login session's.
bool holds_only(std::string_view procs, const std::vector<int>& own);
/// The memory.max for a cgroup that is to be full just before the job's is. `used_outside` stays charged to the job's.
std::string memory_max_below(std::string_view jobs_max, std::int64_t used_outside);

/// Who ends a container that passes its memory limit.
enum class oom_killer : std::uint8_t {
  kernel,  // at memory.max
  runner,  // while the kernel holds the container back at memory.high
};

/// Before 24.0.8 and 24.8.1, a starter may hold or evict a job at its end, and drop its output, if the kernel has ever
/// killed one of its processes. `condor_version` is the machine ad's CondorVersion.
oom_killer oom_killer_for(std::string_view condor_version);

/// The files of a container's cgroup that a resize changes, by name.
string_map limit_files(const shim::cgroup_limits& limits, oom_killer killer);
/// A container's pids.max. A pod has no field for it.
std::int64_t max_processes(std::int64_t slot_cpus);

/// A number in a file of `KEY NUMBER` lines, such as memory.stat.
std::optional<std::int64_t> cgroup_counter(std::string_view text, std::string_view key);

/// A cgroup's memory in bytes.
struct cgroup_memory {
  std::int64_t working_set = 0;    // as the kubelet reports it
  std::int64_t unreclaimable = 0;  // all but the caches
};

/// From memory.current and memory.stat.
std::optional<cgroup_memory> parse_cgroup_memory(std::string_view current, std::string_view stat);

}  // namespace interlink::runner
