#include "daemon/frontends/interlink/pod_json.hpp"

#include <algorithm>
#include <array>

namespace interlink::api {
namespace {

using journal::phase;
using pods::container_status;

constexpr std::string_view staging_out = "StagingOut";

/// Boost.JSON would write bytes that are not UTF-8 as they are.
json::string text(std::string_view bytes) { return json::string(valid_utf8(bytes)); }

bool has_yet_to_be_ready(const container_status& container) {
  if (container.spec.role == k8s::container_role::init || container.end || container.probes.was_ready) return false;
  return container.spec.probed || container.phase == phase::running;
}

std::string why_not_ready(const container_status& container, std::string_view subject) {
  const auto failure = pods::last_failure(container.probes);
  return cat(subject, " has not been ready yet", failure.empty() ? "" : ": ", failure);
}

/// interLink makes a pod Ready for good as soon as any one container runs, so all of them wait for the last.
void hold_back_until_ready(pods::pod_status& status) {
  const auto awaited = std::ranges::find_if(status.containers, has_yet_to_be_ready);
  if (awaited == status.containers.end()) return;
  for (auto& container : status.containers) {
    if (container.phase != phase::running || container.spec.role != k8s::container_role::main) continue;
    if (container.probes.was_ready) {
      container.message = why_not_ready(*awaited, cat("the container runs, but container ", quote(awaited->spec.name)));
    } else {
      container.message = why_not_ready(container, "the container runs, but");
    }
    container.phase = phase::waiting;
    container.reason = "NotYetReady";
    container.probes.started = container.probes.ready = false;
  }
}

/// interLink takes a pod's phase from its containers' exit codes alone.
void report_stage_out_in_containers(pods::pod_status& status) {
  const auto& failure = status.failure;
  const bool has_lost_output =
      failure && std::ranges::all_of(status.containers, [](const container_status& each) {
        return each.spec.role != k8s::container_role::main || (each.end && each.end->code == 0);
      });
  for (auto& container : status.containers) {
    if (container.spec.role != k8s::container_role::main || !container.end) continue;
    if (!status.delivery.empty()) {
      container.last = std::exchange(container.end, std::nullopt);
      container.phase = phase::waiting;
      container.reason = staging_out;
      container.message = status.delivery;
    } else if (has_lost_output) {
      container.end->code = failure->code;
      container.end->reason = failure->reason.str();
      container.end->message = failure->message.str();
    }
  }
}

json::object terminated_state(journal::termination end, const std::string& notices) {
  // A successful container's own message may be read by a program.
  const bool has_room = end.output.empty() || end.code != 0;
  if (has_room && !notices.empty()) end.message += cat(end.message.empty() ? "" : "; ", notices);
  json::object details{{"exitCode", end.code}, {"reason", text(end.reason)}};
  if (const auto message = pods::termination_message(end); !message.empty()) details["message"] = text(message);
  details["startedAt"] = format_time(end.started != 0 ? end.started : end.finished);
  details["finishedAt"] = format_time(end.finished);
  return {{"terminated", std::move(details)}};
}

json::object waiting_state(std::string_view reason, std::string_view message) {
  return {{"waiting", json::object{{"reason", text(reason)}, {"message", text(message)}}}};
}

json::object current_state(const container_status& container, const std::string& notices) {
  if (container.end) return terminated_state(*container.end, notices);
  if (container.phase != phase::running) return waiting_state(container.reason, container.message);
  return {{"running", json::object{{"startedAt", format_time(container.started)}}}};
}

/// A running container has no message, so the notices stand where `kubectl describe` shows its last state.
json::object last_state(const container_status& container, const std::string& notices) {
  if (container.last) return terminated_state(*container.last, notices);
  if (notices.empty()) return {};
  return waiting_state("SeeMessage", notices);
}

json::object container_item(const container_status& container, const std::string& notices) {
  return {{"name", container.spec.name},
          {"state", current_state(container, notices)},
          {"lastState", last_state(container, notices)},
          {"ready", container.probes.ready},
          {"started", container.probes.started},
          {"restartCount", container.restarts},
          {"image", text(container.spec.image)},
          {"imageID", text(container.image_id)}};
}

json::object container_summary(const container_status& container) {
  constexpr std::array roles{"main", "init", "sidecar"};
  constexpr std::array states{"waiting", "running", "terminated"};
  constexpr std::array probers{"", "daemon", "runner"};
  const auto& end = container.end;
  json::object summary{{"name", container.spec.name},
                       {"role", roles.at(std::to_underlying(container.spec.role))},
                       {"state", states.at(std::to_underlying(container.phase))},
                       {"reason", text(end ? end->reason : container.reason)},
                       {"message", text(end ? pods::termination_message(*end) : container.message)}};
  if (end) summary["exitCode"] = end->code;
  summary["restarts"] = container.restarts;
  summary["started"] = container.probes.started;
  summary["ready"] = container.probes.ready;
  summary["probedBy"] = probers.at(std::to_underlying(container.probed_by));
  summary["lastProbeFailure"] = text(pods::last_failure(container.probes));
  return summary;
}

bool is_waiting_or_failed(const container_status& container) {
  if (!container.end) return container.phase == phase::waiting;
  return container.end->code != 0 && container.spec.role != k8s::container_role::sidecar;
}

}  // namespace

json::object interlink_status(pods::pod_status status, bool waiting_until_ready) {
  if (waiting_until_ready) hold_back_until_ready(status);
  report_stage_out_in_containers(status);
  const auto notices = join(status.notices, "; ");
  json::array mains;
  json::array inits;
  for (const auto& container : status.containers) {
    // interLink would keep the pod Pending while a sidecar or an init container runs, and fail it when one is stopped.
    const bool is_main = container.spec.role == k8s::container_role::main;
    const bool is_left_out = container.spec.role == k8s::container_role::sidecar || (status.presumed && !is_main);
    if (!is_left_out) (is_main ? mains : inits).push_back(container_item(container, notices));
  }
  return {{"name", status.name},
          {"UID", status.uid},
          {"namespace", status.namespace_name},
          {"JID", status.job},
          {"containers", std::move(mains)},
          {"initContainers", std::move(inits)}};
}

json::object pod_summary(pods::pod_status status, bool waiting_until_ready) {
  if (waiting_until_ready) hold_back_until_ready(status);
  json::object summary{{"uid", status.uid},
                       {"name", status.name},
                       {"namespace", status.namespace_name},
                       {"job", status.job},
                       {"machine", text(status.machine)},
                       {"state", status.deleted ? "Deleting" : pods::name_of(status.phase)},
                       {"reason", ""},
                       {"message", ""}};
  json::array containers;
  bool is_explained = false;
  for (const auto& container : status.containers) {
    const auto& item = containers.emplace_back(container_summary(container));
    if (is_explained || !is_waiting_or_failed(container)) continue;
    summary["reason"] = item.at("reason");
    summary["message"] = item.at("message");
    is_explained = true;
  }
  if (!status.delivery.empty()) {
    summary["reason"] = staging_out;
    summary["message"] = text(status.delivery);
  } else if (status.failure && !is_explained) {
    summary["reason"] = text(status.failure->reason);
    summary["message"] = text(status.failure->message);
  }
  if (!status.access_point.empty()) summary["accessPoint"] = status.access_point;
  auto& notices = summary["notices"].emplace_array();
  if (!status.restored.empty()) notices.push_back(text(status.restored));
  for (const auto& notice : status.notices) notices.push_back(text(notice));
  summary["containers"] = std::move(containers);
  return summary;
}

pods::pod_status unknown_pod(pods::pod_status named, const std::string& why, timestamp now) {
  named.phase = pods::pod_phase::failed;
  for (auto& container : named.containers) {
    container.phase = phase::terminated;
    container.end = {.code = jobs::killed_code, .reason = "ContainerStatusUnknown", .message = why, .finished = now};
  }
  return named;
}

}  // namespace interlink::api
