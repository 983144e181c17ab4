#pragma once

#include "common/io/loop.hpp"
#include "common/util/text.hpp"

namespace interlink::runner {

/// How many processes of the job's cgroup the kernel has killed for their memory; 0 if there is no cgroup that tells.
std::int64_t oom_kills();

/// With cgroups of version 1, the starter moves a job into its cgroup only after starting it, and whatever the job has
/// started by then stays outside. This gives it a moment to, where there is no chirp to wait on.
task<> await_own_cgroup();

/// The files that may count the kills, from a process's /proc/self/cgroup and /proc/self/mountinfo.
strings oom_counter_files(std::string_view cgroups, std::string_view mountinfo);

}  // namespace interlink::runner
