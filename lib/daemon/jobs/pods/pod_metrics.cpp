#include "daemon/jobs/pods/pod_metrics.hpp"

#include <algorithm>
#include <array>

#include "common/util/metrics.hpp"
#include "daemon/jobs/state/progress.hpp"

namespace interlink::pods {
namespace {

constexpr metrics::family queue_time{"interlink_queue_duration_seconds",
                                     "From a pod's arrival until its job first ran.", &metrics::for_waits};
constexpr metrics::family pull_time{"interlink_image_pull_duration_seconds",
                                    "How long a machine took to fetch and unpack an image.", &metrics::for_waits};
constexpr metrics::family pod_results{"interlink_pod_results_total", "Pods that have ended, by reason."};

/// A journal may say anything, and a label must not.
constexpr auto result_reasons = std::to_array<std::string_view>(
    {"Succeeded", "Deleted", "Error", "OOMKilled", "StartError", "ErrImagePull", "CreateContainerConfigError",
     "DeadlineExceeded", "Evicted", "JobHeld", "JobLost", "JobRefused", "JobRemoved", "QueueTimeout", "RunnerDied",
     "RunnerFailed", "StageInFailed", "StageOutFailed", "Other"});
/// What a journal says beyond these is not accepted.
constexpr std::size_t max_pulls = 64;

std::uint64_t& results_with(std::string_view reason) {
  return metrics::counter(pod_results, cat("reason=\"", reason, "\""));
}

bool job_has_started(const jobs::job_fsm& pod) {
  return pod.pod().progress.state.at.attempt > 0 || pod.observed().running_since != 0;
}

/// A container's start tells best of a job that began while the daemon was away.
duration time_in_queue(const jobs::record& pod, timestamp now) {
  auto began = now;
  for (const auto& container : pod.progress.state.containers) {
    if (container.started != 0) began = std::min(began, container.started);
  }
  return duration(std::max(began, pod.spec.created) - pod.spec.created);
}

std::string_view reason_of_containers(const jobs::record& pod) {
  const auto& states = pod.progress.state.containers;
  for (const auto& container : pod.spec.containers) {
    if (container.role == k8s::container_role::sidecar || container.index >= states.size()) continue;
    const auto& end = states[container.index].ended;
    if (end && end->code != 0) return end->reason;
  }
  return "Succeeded";
}

}  // namespace

std::string_view reason_of_result(const jobs::job_fsm& pod) {
  const auto& failed = pod.pod().progress.failed;
  const auto reason = failed ? std::string_view(failed->reason.str()) : reason_of_containers(pod.pod());
  const auto* const known = std::ranges::find(result_reasons, reason);
  return known != result_reasons.end() ? *known : "Other";
}

void pod_metrics::announce() {
  metrics::latency(queue_time);
  metrics::latency(pull_time);
  for (const auto reason : result_reasons) results_with(reason);
}

void pod_metrics::skip_past(const jobs::job_fsm& pod) {
  const auto& state = pod.pod().progress.state;
  attempt_ = state.at.attempt;
  pulls_ = static_cast<std::uint8_t>(std::min(state.pull_milliseconds.size(), max_pulls));
  has_start_ = job_has_started(pod) || !jobs::has_journal(pod.pod());
  has_result_ = jobs::has_result(pod.pod()) || pod.is_deleted();
}

void pod_metrics::count_changes(const jobs::job_fsm& pod, timestamp now) {
  if (!has_start_ && job_has_started(pod)) {
    has_start_ = true;
    metrics::latency(queue_time).observe(time_in_queue(pod.pod(), now));
  }

  const auto& state = pod.pod().progress.state;
  if (std::exchange(attempt_, state.at.attempt) != state.at.attempt) pulls_ = 0;
  for (; pulls_ < std::min(state.pull_milliseconds.size(), max_pulls); ++pulls_)
    metrics::latency(pull_time).observe(1ms * state.pull_milliseconds[pulls_]);

  if (has_result_) return;
  has_result_ = pod.is_deleted() || jobs::has_result(pod.pod());
  if (has_result_) ++results_with(pod.is_deleted() ? "Deleted" : reason_of_result(pod));
}

}  // namespace interlink::pods
