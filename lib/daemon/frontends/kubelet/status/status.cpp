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

json::object terminated(const journal::termination& end) {
  json::object details{{"exitCode", end.code},
                       {"reason", valid_utf8(end.reason)},
                       {"message", valid_utf8(pods::termination_message(end))},
                       {"finishedAt", format_time(end.finished)}};
  if (end.started != 0) details["startedAt"] = format_time(end.started);
  return {{"terminated", std::move(details)}};
}

json::object waiting(std::string_view reason, std::string_view message) {
  const auto* const usual = "ContainerCreating";
  return {{"waiting",
           json::object{{"reason", valid_utf8(reason.empty() ? usual : reason)}, {"message", valid_utf8(message)}}}};
}

json::object state_of(const container_status& container) {
  if (container.end && container.end->reason == "NotStarted") return waiting("PodInitializing", container.end->message);
  if (container.end) return terminated(*container.end);
  if (!is_running(container)) return waiting(container.reason, container.message);
  return {{"running", json::object{{"startedAt", format_time(container.started)}}}};
}

/// Whether the API server lets a container leave this terminated state.
bool may_restart(const bound_pod& pod, const jobs::container_spec& container, const field& termination) {
  if (container.role == k8s::container_role::sidecar) return true;
  const auto policy = restart_policy_of(pod, container.name);
  const bool has_failed = termination["exitCode"].number(0, INT32_MIN) != 0;
  return policy == k8s::restart_policy::always || (policy == k8s::restart_policy::on_failure && has_failed);
}

json::value container_json(const bound_pod& pod, const container_status& container,
                           const std::vector<field>& shown_list) {
  json::object item{{"name", container.spec.name},         {"image", valid_utf8(container.spec.image)},
                    {"state", state_of(container)},        {"ready", container.probes.ready},
                    {"started", container.probes.started}, {"restartCount", container.restarts}};
  if (container.last) item["lastState"] = terminated(*container.last);

  const auto has_its_name = [&](const field& each) { return each["name"].text() == container.spec.name; };
  const auto shown = std::ranges::find_if(shown_list, has_its_name);
  if (shown == shown_list.end()) return item;
  if (const auto termination = (*shown)["state"]["terminated"]) {
    const bool is_unknown = container.end && container.end->reason == "ContainerStatusUnknown";
    // An evicted pod's new attempt runs every container again.
    const bool would_go_back = !container.end && !may_restart(pod, container.spec, termination);
    if (is_unknown || would_go_back) return shown->value();
  }
  item["restartCount"] = std::max<std::int64_t>(container.restarts, (*shown)["restartCount"].number(0, INT32_MIN));
  return item;
}

pod_phase phase_to_show(const bound_pod& pod, const pods::pod_status& status) {
  const bool has_result = status.phase == pod_phase::succeeded || status.phase == pod_phase::failed;
  // Sidecars are stopped after the result is known, and nothing is written after the final phase.
  const bool awaits_sidecars = !status.is_over && std::ranges::any_of(status.containers, is_running);
  if (has_result && !awaits_sidecars) return status.phase;
  const bool runs = pod.has_run || status.phase == pod_phase::running || status.phase == pod_phase::succeeded;
  return runs ? pod_phase::running : pod_phase::pending;
}

/// The pod's own reason and message, which only some have.
std::pair<std::string, std::string> explanation_of(const bound_pod& pod, const pods::pod_status& status) {
  if (status.failure) return {status.failure->reason, status.failure->message};
  if (!status.delivery.empty()) return {"StagingOut", status.delivery};
  for (const auto& container : status.containers) {
    if (container.end && container.end->reason == "DeadlineExceeded")
      return {container.end->reason, container.end->message};
  }
  if (!pod.unreadable.empty()) return {"", cat("the node cannot read all of this pod: ", pod.unreadable)};
  return {};
}

/// The address comes from the execute machine, and a bad one would have the whole status refused.
std::string checked_address(const std::string& address) {
  return !address.contains('/') && ip_range::parse(address) ? address : "";
}

/// `wanted`, with a null for each member that only `shown` has.
json::object with_removals(const field& shown, const field& wanted) {
  json::object changes;
  for (const auto& [key, value] : shown.members()) changes[key] = nullptr;
  for (const auto& [key, value] : wanted.members()) changes[key] = value.value();
  return changes;
}

/// These lists are merged by address unless they are told otherwise.
json::value address_list(const field& address) {
  if (!address) return nullptr;
  return json::array{json::object{{"ip", address.text()}}, json::object{{"$patch", "replace"}}};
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
  for (auto& container : status.containers) {
    if (container.end) continue;
    container.phase = journal::phase::terminated;
    container.end = {.code = jobs::killed_code, .reason = "ContainerStatusUnknown", .message = why, .finished = now};
    container.probes = {};
  }
  const auto has_failed = [](const container_status& each) { return is_main(each) && each.end->code != 0; };
  const bool has_succeeded =
      last != nullptr && !status.failure && !status.stages_out && std::ranges::none_of(status.containers, has_failed);
  if (status.phase != pod_phase::succeeded) status.phase = has_succeeded ? pod_phase::succeeded : pod_phase::failed;
  status.delivery.clear();
  status.is_over = true;
  if (last == nullptr && !pod.deletion_grace) status.failure = {std::string(lost_reason), why};
  return status;
}

json::object status_to_show(const bound_pod& pod, const json::object& shown, const pods::pod_status& status,
                            std::string_view instance, timestamp now) {
  const json::value shown_value(shown);
  const field before(shown_value, "");
  const auto phase = phase_to_show(pod, status);
  const auto [reason, message] = explanation_of(pod, status);
  json::object wanted{{"phase", pods::name_of(phase)},
                      {"reason", valid_utf8(reason)},
                      {"message", valid_utf8(message)},
                      {"startTime", before["startTime"].text(format_time(now))},
                      {"hostIP", checked_address(status.machine_address)},
                      {"podIP", checked_address(status.pod_address)},
                      {"conditions", conditions_to_show(pod, before["conditions"], status, phase, now)},
                      {"initContainerStatuses", json::array()},
                      {"containerStatuses", json::array()}};
  for (const auto& container : status.containers) {
    const auto* const list = is_main(container) ? "containerStatuses" : "initContainerStatuses";
    wanted[list].get_array().push_back(container_json(pod, container, before[list].items()));
  }

  auto& annotations = wanted["annotations"].emplace_object();
  annotations[instance_annotation] = instance;
  annotations[job_annotation] = status.job;
  annotations[machine_annotation] = one_line(status.machine, 255);
  const bool has_lost_its_job = status.is_over && pod.has_job && status.job.empty();
  if (has_lost_its_job) {
    for (const auto& [key, value] : before["annotations"].members()) annotations[key] = value.text();
  }
  prune(wanted);
  return wanted;
}

json::object status_patch(const std::string& uid, const json::object& shown, const json::object& wanted) {
  const json::value shown_value(shown);
  const json::value wanted_value(wanted);
  const field before(shown_value, "");
  const field after(wanted_value, "");

  auto status = with_removals(before, after);
  status.erase("annotations");
  json::array conditions;
  for (const auto& [type, condition] : after["conditions"].members()) {
    auto changes = with_removals(before["conditions"][type], condition);
    changes["type"] = type;
    conditions.emplace_back(std::move(changes));
  }
  status["conditions"] = std::move(conditions);
  for (const auto* key : {"hostIP", "podIP"}) {
    if (before[key].text() == after[key].text()) continue;
    const bool is_first = !before[key];
    status[cat(key, "s")] = address_list(after[key]);
    if (is_first) status[cat(key, "s")].as_array().pop_back();
  }
  const json::object metadata{{"uid", uid},
                              {"annotations", with_removals(before["annotations"], after["annotations"])}};
  return {{"metadata", metadata}, {"status", std::move(status)}};
}

}  // namespace interlink::kubelet
