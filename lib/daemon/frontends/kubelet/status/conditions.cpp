#include "daemon/frontends/kubelet/status/conditions.hpp"

namespace interlink::kubelet {
namespace {

/// A condition without its time.
struct condition_result {
  bool holds = true;
  std::string reason;
  std::string message;
};

condition_result initialized(const pods::pod_status& status, const pod_condition& current) {
  if (status.phase == pods::pod_phase::succeeded) return {true, "PodCompleted"};
  if (current.status == condition_status::is_true) return {};
  strings incomplete;
  for (const auto& container : status.containers) {
    const auto role = container.spec.role;
    const bool has_run = container.started != 0 || container.last;
    if (role == k8s::container_role::main && has_run) return {};
    const bool has_completed = container.end && container.end->code == 0;
    const bool is_done = role == k8s::container_role::init ? has_completed : container.probes.started;
    if (role != k8s::container_role::main && !is_done) incomplete.push_back(container.spec.name);
  }
  if (incomplete.empty()) return {};
  return {false, "ContainersNotInitialized", cat("containers with incomplete status: [", join(incomplete, " "), "]")};
}

condition_result containers_ready(const pods::pod_status& status, pods::pod_phase phase) {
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

/// Whether the pod's job is on an execute machine, which stands for a kubelet's sandbox.
bool has_an_execute_machine(const pods::pod_status& status) {
  const auto waits_for_the_job = [](const pods::container_status& each) {
    return each.waits_for == pods::job_wait::queued || each.waits_for == pods::job_wait::blocked;
  };
  return !status.machine.empty() && std::ranges::none_of(status.containers, waits_for_the_job);
}

}  // namespace

pod_conditions conditions_to_publish(const bound_pod& pod, const pod_conditions& current,
                                     const pods::pod_status& status, pods::pod_phase phase, timestamp now) {
  pod_conditions all;
  const auto add = [&](condition_type type, const condition_result& found) {
    const auto holds = found.holds ? condition_status::is_true : condition_status::is_false;
    const auto since = current[type].status == holds ? current[type].last_transition : whole_seconds(now);
    all[type] = {holds, found.reason, valid_utf8(found.message), since};
  };

  const bool is_terminal = phase == pods::pod_phase::succeeded || phase == pods::pod_phase::failed;
  add(condition_type::pod_scheduled, {});
  add(condition_type::pod_ready_to_start_containers, {!is_terminal && has_an_execute_machine(status)});
  add(condition_type::initialized, initialized(status, current[condition_type::initialized]));
  auto ready = containers_ready(status, phase);
  add(condition_type::containers_ready, ready);
  if (ready.holds && !pod.closed_gates.empty()) ready = {false, "ReadinessGatesNotReady", pod.closed_gates};
  add(condition_type::ready, ready);

  // A Job's podFailurePolicy can then leave the failure out of its count.
  const auto& failure = status.failure;
  const bool was_disrupted = failure && (failure->reason == "Evicted" || failure->reason == lost_reason);
  if (was_disrupted)
    add(condition_type::disruption_target, {true, std::string(termination_by_kubelet), failure->message});
  return all;
}

}  // namespace interlink::kubelet
