#include "daemon/frontends/kubelet/pods/failures.hpp"

#include <algorithm>

namespace interlink::kubelet {
namespace {

constexpr timestamp max_replacement_delay = 300 * one_second;
/// A series ends after this long without a failure, and a pod of this age belongs to none.
constexpr timestamp replacement_reset_after = 600 * one_second;

bool has_missed_its_deadline(const bound_pod& pod, timestamp now) {
  return pod.deadline > 0 && pod.start_time != 0 && now >= pod.start_time + (pod.deadline * one_second);
}

pods::pod_status status_of_refused_pod(const bound_pod& pod, const std::string& why) {
  const std::string reason = "PodRefused";
  if (pod.controller.empty()) return refused_status(reason, why);
  auto status = waiting_status(pod, reason, why);
  status.failure = {reason, why};
  return status;
}

}  // namespace

bool is_refusal(const error& cause) { return cause.kind != fault::not_found && cause.kind != fault::unavailable; }

bool lacks_a_volume(const error& cause) {
  return cause.kind == fault::not_found && cause.message.starts_with("pod.spec.volumes");
}

pods::pod_status status_after_failed_start(const bound_pod& pod, const error& cause, timestamp now) {
  const auto why = one_line(cause.message, 2000);
  if (has_missed_its_deadline(pod, now)) {
    return refused_status("DeadlineExceeded",
                          "the pod's deadline (activeDeadlineSeconds) passed while it was waiting: " + why);
  }
  if (is_refusal(cause)) return status_of_refused_pod(pod, why);
  const bool lacks_a_variable = cause.kind == fault::not_found && !lacks_a_volume(cause);
  return waiting_status(pod, lacks_a_variable ? "CreateContainerConfigError" : "ContainerCreating", why);
}

timestamp replacement_backoff::record_failure(const bound_pod& pod, timestamp now) {
  const bool has_lasted = pod.start_time != 0 && now >= pod.start_time + replacement_reset_after;
  if (has_lasted) return now;
  std::erase_if(by_controller_, [now](const auto& each) { return now > each.second.last + replacement_reset_after; });
  auto& failures = by_controller_.try_emplace(pod.controller, now, now).first->second;
  const auto publish_at = now + std::clamp<timestamp>(now - failures.first, 0, max_replacement_delay);
  failures.last = std::max(failures.last, publish_at);
  return publish_at;
}

bool would_be_replaced(const bound_pod& pod, const pods::pod_status& status) {
  // The controllers of pods that run to an end count the failures, and are waiting to hear of them.
  const bool is_a_service = !pod.controller.empty() && pod.restart == k8s::restart_policy::always;
  return is_a_service && !pod.deletion_grace && status.phase == pods::pod_phase::failed && status.failure;
}

pods::pod_status status_in_backoff(pods::pod_status failed, timestamp until) {
  auto status = std::move(failed);
  const auto cause = status.failure.value();
  const auto message = cat(cause.message, "; back-off until ", format_time(until), " before the pod is replaced");
  status.phase = pods::pod_phase::pending;
  status.is_over = false;
  for (auto& container : status.containers) {
    const bool has_completed = container.end && container.end->code == 0;
    if (has_completed) continue;
    container.phase = journal::phase::waiting;
    container.reason = cause.reason;
    container.message = message;
    container.end.reset();
    container.probes = {};
  }
  return status;
}

}  // namespace interlink::kubelet
