#include "daemon/frontends/kubelet/status/status.hpp"

#include <algorithm>

#include "common/util/ip_range.hpp"
#include "daemon/frontends/kubelet/status/conditions.hpp"

namespace interlink::kubelet {
namespace {

using pods::container_status;
using pods::pod_phase;

bool is_main(const container_status& container) { return container.spec.role == k8s::container_role::main; }

bool is_running(const container_status& container) { return container.phase == journal::phase::running; }

published_state terminated(const journal::termination& end) {
  return {.phase = journal::phase::terminated,
          .exit_code = end.code,
          .reason = valid_utf8(end.reason),
          .message = valid_utf8(pods::termination_message(end)),
          .started_at = whole_seconds(end.started),
          .finished_at = whole_seconds(end.finished)};
}

published_state waiting(std::string_view reason, std::string_view message) {
  if (reason.empty()) reason = "ContainerCreating";
  return {.phase = journal::phase::waiting, .reason = valid_utf8(reason), .message = valid_utf8(message)};
}

published_state state_of(const container_status& container) {
  if (container.end && container.end->reason == "NotStarted") return waiting("PodInitializing", container.end->message);
  if (container.end) return terminated(*container.end);
  if (!is_running(container)) return waiting(container.reason, container.message);
  return {.phase = journal::phase::running, .started_at = whole_seconds(container.started)};
}

/// Whether the API server lets a container leave this terminated state.
bool may_restart(const bound_pod& pod, const jobs::container_spec& container, const published_state& termination) {
  if (container.role == k8s::container_role::sidecar) return true;
  if (container.role == k8s::container_role::ephemeral) return false;
  const auto policy = restart_policy_of(pod, container.name);
  const bool has_failed = termination.exit_code != 0;
  return policy == k8s::restart_policy::always || (policy == k8s::restart_policy::on_failure && has_failed);
}

/// No runtime names a run. Its start, in nanoseconds, tells it from the container's others in any attempt of the job.
void set_container_ids(const bound_pod& pod, const container_status& container, published_container& desired) {
  const auto id_of_run = [&](timestamp started) -> std::uint64_t {
    return started != 0 ? stable_hash(cat(started, "/", container.spec.name, "/", pod.uid)) : 0;
  };
  if (container.last) desired.last_state.container_id = id_of_run(container.last->started);
  if (container.end && desired.state.phase == journal::phase::terminated) {
    desired.state.container_id = id_of_run(container.end->started);
    desired.container_id = desired.state.container_id;
  } else {
    desired.container_id = is_running(container) ? id_of_run(container.started) : desired.last_state.container_id;
  }
}

/// Whether the pod's job has the resources that its spec has now.
bool has_current_resources(const bound_pod& pod, const pods::pod_status& status) {
  const bool was_planned = !status.uid.empty() || status.is_over;
  const auto& edits = status.edits;
  return !was_planned || (edits.fingerprint == pod.fingerprint && edits.resize == journal::resize_outcome::applied);
}

/// That of its run, or for a container that has yet to start, the one that it will get.
std::string image_to_publish(const bound_pod& pod, const pods::pod_status& status, const container_status& container) {
  const auto listed = std::ranges::find(pod.containers, container.spec.name, &jobs::container_spec::name);
  const bool has_never_started = container.phase == journal::phase::waiting && !container.last;
  const bool gets_listed_image = status.edits.takes_updates && has_never_started && listed != pod.containers.end();
  return valid_utf8(gets_listed_image ? listed->image : container.spec.image);
}

published_container container_to_publish(const bound_pod& pod, const pods::pod_status& status,
                                         const container_status& container,
                                         const std::vector<published_container>& current_list) {
  published_container desired{.name = container.spec.name,
                              .image = image_to_publish(pod, status, container),
                              .image_id = valid_utf8(container.image_id),
                              .state = state_of(container),
                              .restart_count = container.restarts,
                              .ready = container.probes.ready,
                              .started = container.probes.started};
  if (container.last) desired.last_state = terminated(*container.last);
  if (!status.presumed) set_container_ids(pod, container, desired);
  desired.repeated = repeated_spec_of(pod, container.spec.name);
  resolve_recursive_read_only(desired.repeated, container.protects_submounts);

  const auto current = std::ranges::find(current_list, desired.name, &published_container::name);
  if (current == current_list.end()) return desired;
  if (current->state.phase == journal::phase::terminated) {
    const bool is_unknown = container.end && container.end->reason == "ContainerStatusUnknown";
    // An evicted pod's new attempt runs every container again.
    const bool would_go_back = !container.end && !may_restart(pod, container.spec, current->state);
    if (is_unknown || would_go_back) return *current;
  }
  if (!has_current_resources(pod, status) && !current->repeated.resources.empty())
    desired.repeated.resources = current->repeated.resources;
  if (desired.image_id.empty() && desired.image == current->image) desired.image_id = current->image_id;
  desired.restart_count = std::max(desired.restart_count, current->restart_count);
  return desired;
}

/// As under a kubelet, it is the init containers that say why the pod does not get on.
void wait_behind_init_containers(published_status& status) {
  if (status.conditions[condition_type::initialized].status != condition_status::is_false) return;
  for (auto& container : status.containers) {
    if (container.state.phase == journal::phase::waiting) container.state.reason = "PodInitializing";
  }
}

/// With the reason Infeasible, the scheduler goes on counting the resources of the status.
void report_resize(const bound_pod& pod, const pods::pod_status& status, const published_status& current,
                   published_status& desired, timestamp now) {
  const auto is_resized = [&pod](const published_container& each) {
    const auto wanted = repeated_spec_of(pod, each.name).resources;
    return !wanted.empty() && wanted != each.repeated.resources;
  };
  const auto& edits = status.edits;
  const bool is_answered = edits.fingerprint == pod.fingerprint && edits.resize != journal::resize_outcome::applied;
  const bool differs =
      std::ranges::any_of(desired.containers, is_resized) || std::ranges::any_of(desired.init_containers, is_resized);
  if (status.is_over || (!differs && !is_answered)) return;

  const auto set = [&](condition_type type, std::string_view reason, std::string_view message) {
    const auto& before = current.conditions[type];
    const auto since = before.status == condition_status::is_true ? before.last_transition : whole_seconds(now);
    desired.conditions[type] = {condition_status::is_true, reason, valid_utf8(message), since};
  };
  if (!edits.takes_updates) {
    set(condition_type::pod_resize_pending, "Infeasible", cat("the resources stay", since_it_takes_no_updates));
  } else if (!is_answered) {
    set(condition_type::pod_resize_in_progress, "", edits.link_error);
  } else if (edits.resize == journal::resize_outcome::infeasible) {
    set(condition_type::pod_resize_pending, "Infeasible", edits.resize_error);
  } else {
    set(condition_type::pod_resize_in_progress, "Error", edits.resize_error);
  }
}

/// One that the pod's record does not have yet waits.
std::vector<published_container> ephemeral_containers_to_publish(const bound_pod& pod, const pods::pod_status& status,
                                                                 const published_status& current) {
  std::vector<published_container> all;
  for (const auto& listed : pod.ephemeral_containers) {
    container_status container{.spec = listed};
    const auto known =
        std::ranges::find(status.ephemeral_containers, listed.name, [](const auto& each) { return each.spec.name; });
    if (known != status.ephemeral_containers.end()) container = *known;
    if (!status.uid.empty() && !status.edits.takes_updates)
      container.message = cat("it will not start", since_it_takes_no_updates);
    all.push_back(container_to_publish(pod, status, container, current.ephemeral_containers));
  }
  return all;
}

pod_phase phase_to_publish(const bound_pod& pod, const pods::pod_status& status) {
  const bool has_result = status.phase == pod_phase::succeeded || status.phase == pod_phase::failed;
  // Sidecars and ephemeral containers are stopped after the result is known, and nothing is written after the final
  // phase.
  const bool runs_any = std::ranges::any_of(status.containers, is_running) ||
                        std::ranges::any_of(status.ephemeral_containers, is_running);
  if (has_result && (status.is_over || !runs_any)) return status.phase;
  const bool runs = pod.has_run || status.phase == pod_phase::running || status.phase == pod_phase::succeeded;
  return runs ? pod_phase::running : pod_phase::pending;
}

/// The pod's own reason and message, which only some have.
std::pair<std::string, std::string> explanation_of(const bound_pod& pod, const pods::pod_status& status) {
  if (status.failure) return {status.failure->reason, status.failure->message};
  if (!status.delivery.empty()) return {"StagingOut", status.delivery};
  for (const auto& container : status.containers) {
    if (!container.end) continue;
    const auto& reason = container.end->reason;
    if (reason == "DeadlineExceeded" || reason == "Evicted") return {reason, container.end->message};
  }
  if (!pod.unreadable.empty()) return {"", cat("the node cannot read all of this pod: ", pod.unreadable)};
  return {};
}

/// The address comes from the execute machine, and a bad one would have the whole status refused.
std::string checked_address(const std::string& address) {
  return !address.contains('/') && ip_range::parse(address) ? address : "";
}

}  // namespace

pods::pod_status waiting_status(const bound_pod& pod, const std::string& reason, const std::string& message) {
  pods::pod_status status;
  for (const auto& each : pod.containers)
    status.containers.push_back({.spec = each, .reason = reason, .message = message});
  return status;
}

pods::pod_status refused_status(const std::string& reason, const std::string& message) {
  return {.phase = pod_phase::failed, .is_over = true, .failure = jobs::failure{reason, message}};
}

pods::pod_status final_status(const bound_pod& pod, const pods::pod_status* last, const std::string& why,
                              timestamp now) {
  auto status = last != nullptr ? *last : waiting_status(pod, "", "");
  const auto end_unknown = [&](container_status& container) {
    if (container.end) return;
    container.phase = journal::phase::terminated;
    container.end = {.code = jobs::killed_code, .reason = "ContainerStatusUnknown", .message = why, .finished = now};
    container.probes = {};
  };
  if (last == nullptr) {
    for (const auto& each : pod.ephemeral_containers) status.ephemeral_containers.push_back({.spec = each});
  }
  std::ranges::for_each(status.containers, end_unknown);
  std::ranges::for_each(status.ephemeral_containers, end_unknown);
  const auto has_failed = [](const container_status& each) { return is_main(each) && each.end->code != 0; };
  const bool has_succeeded =
      last != nullptr && !status.failure && !status.stages_out && std::ranges::none_of(status.containers, has_failed);
  if (status.phase != pod_phase::succeeded) status.phase = has_succeeded ? pod_phase::succeeded : pod_phase::failed;
  status.delivery.clear();
  status.is_over = true;
  if (last == nullptr && !pod.deletion_grace) status.failure = {std::string(lost_reason), why};
  return status;
}

published_status status_to_publish(const bound_pod& pod, const published_status& current,
                                   const pods::pod_status& status, std::string_view instance, timestamp now) {
  const auto phase = phase_to_publish(pod, status);
  const auto [reason, message] = explanation_of(pod, status);
  // In a burst the first status comes well after the record, from which the pod's deadline counts.
  const auto accepted_at = whole_seconds(status.created != 0 ? status.created : now);
  published_status desired{.phase = phase,
                           .reason = valid_utf8(reason),
                           .message = valid_utf8(message),
                           .start_time = current.start_time != 0 ? current.start_time : accepted_at,
                           .host_ip = checked_address(status.machine_address),
                           .pod_ip = checked_address(status.pod_address),
                           .conditions = conditions_to_publish(pod, current.conditions, status, phase, now),
                           .instance = instance,
                           .job = status.job,
                           .machine = one_line(status.machine, 255),
                           .observed_generation = pod.generation};
  for (const auto& container : status.containers) {
    if (is_main(container)) {
      desired.containers.push_back(container_to_publish(pod, status, container, current.containers));
    } else {
      desired.init_containers.push_back(container_to_publish(pod, status, container, current.init_containers));
    }
  }
  wait_behind_init_containers(desired);
  desired.ephemeral_containers = ephemeral_containers_to_publish(pod, status, current);
  report_resize(pod, status, current, desired, now);

  // The annotations are then all that is left to say where the pod ran.
  const bool has_lost_its_job = status.is_over && pod.has_job && status.job.empty();
  if (has_lost_its_job) {
    desired.job = current.job;
    if (!current.instance.empty()) desired.instance = current.instance;
    if (!current.machine.empty()) desired.machine = current.machine;
  }
  return desired;
}

}  // namespace interlink::kubelet
