#include "daemon/frontends/kubelet/pods/failures.hpp"

#include <algorithm>
#include <array>

#include "daemon/frontends/kubelet/pods/daemon_sets.hpp"

namespace interlink::kubelet {
namespace {

constexpr timestamp max_replacement_delay = 300 * one_second;
/// A series ends after this long without a failure, and a pod of this age belongs to none.
constexpr timestamp replacement_reset_after = 600 * one_second;

bool has_missed_its_deadline(const bound_pod& pod, timestamp now) {
  return pod.deadline > 0 && pod.start_time != 0 && now >= pod.start_time + (pod.deadline * one_second);
}

/// A refusal's message begins with the path of the field.
std::string_view refused_field(const error& cause) {
  const std::string_view message = cause.message;
  return message.starts_with("pod.") ? message.substr(0, message.find(": ")) : "";
}

/// The kubelet's, where it would reject the pod for the same field.
std::string reason_for_refusal(const error& cause) {
  constexpr auto by_field = std::to_array<std::pair<std::string_view, std::string_view>>({
      {"pod.metadata.labels.kubernetes.io/os", "PodOSSelectorNodeLabelDoesNotMatch"},
      {"pod.spec.os.name", "PodOSNotSupported"},
      {"pod.spec.nodeSelector", "NodeAffinity"},
      {"pod.spec.affinity.nodeAffinity", "NodeAffinity"},
      {"pod.spec.securityContext.sysctls", "SysctlForbidden"},
  });
  const auto path = refused_field(cause);
  for (const auto& [prefix, reason] : by_field) {
    if (path.starts_with(prefix)) return std::string(reason);
  }
  if (path.ends_with(daemon_set_annotation)) return "DaemonSetNotOptedIn";
  if (path.contains(".resources.limits.hugepages-")) return cat("OutOf", path.substr(path.find("hugepages-")));
  return "PodRefused";
}

pods::pod_status status_of_refused_pod(const bound_pod& pod, const std::string& reason, const std::string& why) {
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

bool is_container_config_error(const error& cause) {
  if (cause.kind == fault::not_found) return !lacks_a_volume(cause);
  const auto path = refused_field(cause);
  return path.ends_with(".subPathExpr") || path.ends_with(".securityContext.runAsUser");
}

pods::pod_status status_after_failed_start(const bound_pod& pod, const error& cause, timestamp now) {
  const auto why = one_line(cause.message, 2000);
  if (has_missed_its_deadline(pod, now)) {
    return refused_status("DeadlineExceeded",
                          "the pod's deadline (activeDeadlineSeconds) passed while it was waiting: " + why);
  }
  if (is_container_config_error(cause)) return waiting_status(pod, "CreateContainerConfigError", why);
  if (is_refusal(cause)) return status_of_refused_pod(pod, reason_for_refusal(cause), why);
  return waiting_status(pod, "ContainerCreating", why);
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
