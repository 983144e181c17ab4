#pragma once

#include "base/text.hpp"

namespace interlink::runner {

/// Notices when the kernel kills a process of the job's cgroup for its memory.
class oom_watch {
 public:
  oom_watch();

  /// How many processes it has killed so far; 0 if the job has no cgroup that tells.
  [[nodiscard]] std::int64_t kills() const;

 private:
  strings files_;
};

/// The files that may count the kills, from a process's /proc/self/cgroup and /proc/self/mountinfo.
strings oom_counter_files(std::string_view cgroups, std::string_view mountinfo);

}  // namespace interlink::runner
