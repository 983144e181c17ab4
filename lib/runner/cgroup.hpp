#pragma once

#include "base/text.hpp"

namespace interlink::runner {

/// How many processes of the job's cgroup the kernel has killed for their memory; 0 if there is no cgroup that tells.
std::int64_t oom_kills();

/// The files that may count the kills, from a process's /proc/self/cgroup and /proc/self/mountinfo.
strings oom_counter_files(std::string_view cgroups, std::string_view mountinfo);

}  // namespace interlink::runner
