#pragma once

#include "daemon/jobs/state/job_fsm.hpp"

namespace interlink::pods {

/// Enters a pod's time in the queue, its pulls and its result into the metrics, each once.
class pod_metrics {
 public:
  /// Makes every series, since a rate misses the step with which one appears.
  static void announce();

  /// For a pod from the disk: what it has done so far was counted by an earlier process.
  void skip_past(const jobs::job_fsm& pod);
  void count_changes(const jobs::job_fsm& pod, timestamp now);

 private:
  std::uint32_t attempt_ = 0;  // to which `pulls_` belongs
  std::uint8_t pulls_ = 0;
  bool has_start_ = false;
  bool has_result_ = false;
};

/// One of a fixed set of reasons, for a pod that has its result.
std::string_view reason_of_result(const jobs::job_fsm& pod);

}  // namespace interlink::pods
