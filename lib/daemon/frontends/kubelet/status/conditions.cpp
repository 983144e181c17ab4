#include "daemon/frontends/kubelet/status/conditions.hpp"

namespace interlink::kubelet {
namespace {

struct finding {
  bool holds = true;
  std::string reason;
  std::string message;
};

finding initialised(const pods::pod_status& status, const field& shown) {
  if (status.phase == pods::pod_phase::succeeded) return {true, "PodCompleted"};
  if (shown["status"].text() == "True") return {};
  strings incomplete;
  for (const auto& container : status.containers) {
    const auto part = container.spec.role;
    const bool has_run = container.started != 0 || container.last;
    if (part == k8s::container_role::main && has_run) return {};
    const bool has_completed = container.end && container.end->code == 0;
    const bool is_done = part == k8s::container_role::init ? has_completed : container.probes.started;
    if (part != k8s::container_role::main && !is_done) incomplete.push_back(container.spec.name);
  }
  if (incomplete.empty()) return {};
  return {false, "ContainersNotInitialized", cat("containers with incomplete status: [", join(incomplete, " "), "]")};
}

finding containers_ready(const pods::pod_status& status, pods::pod_phase phase) {
  if (phase == pods::pod_phase::succeeded) return {false, "PodCompleted"};
  if (phase == pods::pod_phase::failed) return {false, "PodFailed"};
  strings unready;
  for (const auto& container : status.containers) {
    if (container.spec.role != k8s::container_role::init && !container.probes.ready)
      unready.push_back(container.spec.name);
  }
  if (unready.empty()) return {};
  return {false, "ContainersNotReady", cat("containers with unready status: [", join(unready, " "), "]")};
}

/// Whether the pod's job is on a machine, which stands for a kubelet's sandbox.
bool has_a_machine(const pods::pod_status& status) {
  const auto waits_for_the_job = [](const pods::container_status& each) {
    return each.waits_for == pods::job_wait::queued || each.waits_for == pods::job_wait::blocked;
  };
  return !status.machine.empty() && std::ranges::none_of(status.containers, waits_for_the_job);
}

}  // namespace

json::object conditions_to_show(const bound_pod& pod, const field& shown, const pods::pod_status& status,
                                pods::pod_phase phase, timestamp now) {
  json::object all;
  const auto add = [&](std::string_view type, const finding& found) {
    const std::string_view holds = found.holds ? "True" : "False";
    const bool is_unchanged = shown[type]["status"].text() == holds;
    const auto since = is_unchanged ? shown[type]["lastTransitionTime"].text() : format_time(now);
    all[type] = json::object{{"status", holds},
                             {"reason", found.reason},
                             {"message", valid_utf8(found.message)},
                             {"lastTransitionTime", since}};
  };

  const bool is_terminal = phase == pods::pod_phase::succeeded || phase == pods::pod_phase::failed;
  add("PodScheduled", {});
  add("PodReadyToStartContainers", {!is_terminal && has_a_machine(status)});
  add("Initialized", initialised(status, shown["Initialized"]));
  auto ready = containers_ready(status, phase);
  add("ContainersReady", ready);
  if (ready.holds && !pod.closed_gates.empty()) ready = {false, "ReadinessGatesNotReady", pod.closed_gates};
  add("Ready", ready);

  // A Job's podFailurePolicy can then leave the failure out of its count.
  const auto& failure = status.failure;
  const bool was_disrupted = failure && (failure->reason == "Evicted" || failure->reason == lost_reason);
  if (was_disrupted) add("DisruptionTarget", {true, "TerminationByKubelet", failure->message});
  return all;
}

}  // namespace interlink::kubelet
