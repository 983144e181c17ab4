#include "kubelet/bound_pod.hpp"

#include <algorithm>

namespace interlink::kubelet {
namespace {

void copy_members(const field& source, std::initializer_list<std::string_view> keys, json::object& into) {
  for (const auto key : keys) {
    if (const auto member = source[key]) into[key] = member.value();
  }
}

bool is_our_condition(const field& condition) {
  constexpr std::array types{"PodScheduled", "PodReadyToStartContainers", "Initialized", "ContainersReady", "Ready"};
  const auto type = condition["type"].text();
  // The scheduler and the eviction API set this one too.
  if (type == "DisruptionTarget") return condition["reason"].text() == "TerminationByKubelet";
  return std::ranges::contains(types, type);
}

std::string closed_gates_of(const field& pod) {
  string_map statuses;
  for (const auto& each : pod["status"]["conditions"].items()) statuses[each["type"].text()] = each["status"].text();
  strings complaints;
  for (const auto& gate : pod["spec"]["readinessGates"].items()) {
    const auto type = gate["conditionType"].text();
    const auto found = statuses.find(type);
    if (found == statuses.end()) {
      complaints.push_back(cat("the readiness gate ", quote(type), " has no condition"));
    } else if (found->second != "True") {
      complaints.push_back(cat("the readiness gate ", quote(type), " is ", found->second));
    }
  }
  return join(complaints, ", ");
}

std::vector<tracking::container_spec> containers_of(const field& spec) {
  std::vector<tracking::container_spec> all;
  for (const auto& each : spec["initContainers"].items()) {
    const auto part = each["restartPolicy"].text() == "Always" ? kube::role::sidecar : kube::role::init;
    all.push_back({each["name"].text(), each["image"].text(), part});
  }
  for (const auto& each : spec["containers"].items()) all.push_back({each["name"].text(), each["image"].text()});
  return all;
}

kube::restart_policy restart_policy_of(const field& spec) {
  const auto policy = spec["restartPolicy"].text();
  if (policy == "Never") return kube::restart_policy::never;
  return policy == "OnFailure" ? kube::restart_policy::on_failure : kube::restart_policy::always;
}

std::uint64_t hash_of_shown_metadata(const field& pod) {
  const auto text_of = [](const field& part) { return part ? to_text(part.value()) : ""; };
  const auto volumes = text_of(pod["spec"]["volumes"]);
  if (!volumes.contains("metadata.labels") && !volumes.contains("metadata.annotations")) return 0;
  return stable_hash(text_of(pod["metadata"]["labels"]) + text_of(pod["metadata"]["annotations"]));
}

int seconds_in(const field& source) {
  return static_cast<int>(std::clamp<std::int64_t>(source.number(0, INT64_MIN, INT64_MAX), 0, INT32_MAX));
}

bool is_blank(const json::value& value) {
  if (value.is_string()) return value.get_string().empty();
  if (value.is_array()) return value.get_array().empty();
  if (value.is_object()) return value.get_object().empty();
  return value.is_null();
}

step step_without_a_record(const bound_pod& pod, const local_knowledge& known) {
  const bool is_ours = pod.taken_by == known.instance;
  const bool is_untouched = pod.taken_by.empty() && !pod.has_run;
  if (!is_ours && !is_untouched && known.predecessor_lingers) return step::none;
  if (pod.deletion_grace) return step::release;
  if (pod.is_terminal) return step::none;
  if (known.was_dropped) return step::give_up;
  if (is_untouched) return step::start;

  // The record is on the disk before there is a job.
  const bool was_only_marked = is_ours && !pod.has_job;
  const bool may_run_again = !is_ours && pod.restart == kube::restart_policy::always;
  return was_only_marked || may_run_again ? step::start : step::give_up;
}

}  // namespace

void prune(json::object& object) {
  for (auto member = object.begin(); member != object.end();) {
    auto& value = member->value();
    if (value.is_object()) prune(value.get_object());
    if (value.is_array()) {
      for (auto& item : value.get_array()) {
        if (item.is_object()) prune(item.get_object());
      }
    }
    member = is_blank(value) ? object.erase(member) : member + 1;
  }
}

json::object owned_part(const field& pod) {
  const auto status = pod["status"];
  json::object owned;
  copy_members(
      status,
      {"phase", "reason", "message", "startTime", "hostIP", "podIP", "initContainerStatuses", "containerStatuses"},
      owned);
  json::object conditions;
  for (const auto& each : status["conditions"].items()) {
    if (!is_our_condition(each)) continue;
    copy_members(each, {"status", "reason", "message", "lastTransitionTime"},
                 conditions[each["type"].text()].emplace_object());
  }
  owned["conditions"] = std::move(conditions);
  copy_members(pod["metadata"]["annotations"], {instance_annotation, job_annotation, machine_annotation},
               owned["annotations"].emplace_object());
  prune(owned);
  return owned;
}

bound_pod read_bound_pod(const field& pod) {
  const auto meta = pod["metadata"];
  const auto phase = pod["status"]["phase"].text("Pending");
  bound_pod read{.uid = meta["uid"].required_text(),
                 .name = meta["name"].required_text(),
                 .space = meta["namespace"].required_text(),
                 .version = to_number<std::uint64_t>(meta["resourceVersion"].text()).value_or(0),
                 .containers = containers_of(pod["spec"]),
                 .restart = restart_policy_of(pod["spec"]),
                 .deadline = seconds_in(pod["spec"]["activeDeadlineSeconds"]),
                 .closed_gates = closed_gates_of(pod),
                 .has_run = phase != "Pending",
                 .is_terminal = phase == "Succeeded" || phase == "Failed",
                 .shown = to_text(owned_part(pod))};
  read.shown.shrink_to_fit();
  read.has_ephemeral_containers = !pod["spec"]["ephemeralContainers"].items().empty();
  read.metadata_hash = hash_of_shown_metadata(pod);
  if (meta["deletionTimestamp"]) read.deletion_grace = seconds_in(meta["deletionGracePeriodSeconds"]);
  // A manifest that was copied from another pod has that one's annotations, but no status.
  if (pod["status"]["startTime"]) {
    read.taken_by = meta["annotations"][instance_annotation].text();
    read.has_job = static_cast<bool>(meta["annotations"][job_annotation]);
  }
  return read;
}

step next_step(const bound_pod& pod, const local_knowledge& known) {
  if (!known.has_record) return step_without_a_record(pod, known);
  const bool was_ended_by_another = pod.is_terminal && !known.has_result;
  const bool is_unwanted = pod.deletion_grace || was_ended_by_another;
  if (is_unwanted && !known.is_stopping) return step::stop;
  return pod.is_terminal ? step::none : step::show;
}

}  // namespace interlink::kubelet
