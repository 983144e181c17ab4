#include "daemon/frontends/kubelet/pods/bound_pod.hpp"

#include <algorithm>

namespace interlink::kubelet {
namespace {

/// The message of a condition names each closed gate, and a pod may have thousands.
constexpr std::size_t max_gates_message = 1000;
/// The status repeats it. A pod with a longer one is refused.
constexpr std::size_t max_image_name = 1024;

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
  return one_line(join(complaints, ", "), max_gates_message);
}

void read_containers(const field& spec, bound_pod& pod) {
  const auto inits = spec["initContainers"].items();
  const auto mains = spec["containers"].items();
  // A status for each might not fit into the object.
  if (inits.size() + mains.size() > k8s::max_containers)
    spec["containers"].refuse(cat("a pod may have at most ", k8s::max_containers, " containers"));
  const auto add = [&pod](const field& source, k8s::container_role role) {
    const auto name = source["name"].text();
    const auto own_policy = k8s::read_restart_policy(source["restartPolicy"]);
    if (own_policy) pod.container_restarts.emplace_back(name, *own_policy);
    if (role == k8s::container_role::init && own_policy == k8s::restart_policy::always)
      role = k8s::container_role::sidecar;
    pod.containers.push_back({name, source["image"].text().substr(0, max_image_name), role});
  };
  for (const auto& each : inits) add(each, k8s::container_role::init);
  for (const auto& each : mains) add(each, k8s::container_role::main);
}

std::string controller_of(const field& metadata) {
  for (const auto& owner : metadata["ownerReferences"].items()) {
    if (!owner["controller"].flag()) continue;
    const bool is_a_job = owner["kind"].text() == "Job" && owner["apiVersion"].text().starts_with("batch/");
    return is_a_job ? "" : owner["uid"].text();
  }
  return {};
}

/// Unlike `field::items` it has no bound on their number, since ours must be found among any number of others.
std::vector<field> our_conditions(const field& conditions) {
  std::vector<field> ours;
  if (!conditions) return ours;
  if (!conditions.value().is_array()) conditions.refuse("must be a list");
  for (const auto& item : conditions.value().get_array()) {
    const field condition(item, conditions.path());
    if (is_our_condition(condition)) ours.push_back(condition);
  }
  return ours;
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

strings pull_secrets_of(const field& pod) {
  strings names;
  for (const auto& each : pod["spec"]["imagePullSecrets"].items()) {
    if (auto name = each["name"].text(); !name.empty()) names.push_back(std::move(name));
  }
  return names;
}

/// Whoever makes a pod chooses these, so any of them may be past our bounds. That leaves the others to be read.
void read_spec(const field& object, bound_pod& pod) {
  const auto read_part = [&pod](const std::function<void()>& read) {
    try {
      read();
    } catch (const validation_error& refused) {
      if (pod.unreadable.empty()) pod.unreadable = refused.what();
    }
  };
  const auto spec = object["spec"];
  // These two hold unless they are read: such a pod neither runs twice nor counts as ready.
  pod.restart = k8s::restart_policy::never;
  pod.closed_gates = "the readiness gates cannot be read";

  read_part([&] { pod.controller = controller_of(object["metadata"]); });
  read_part(
      [&] { pod.restart = k8s::read_restart_policy(spec["restartPolicy"]).value_or(k8s::restart_policy::always); });
  read_part([&] { read_containers(spec, pod); });
  read_part([&] { pod.pull_secrets = pull_secrets_of(object); });
  read_part([&] { pod.deadline = seconds_in(spec["activeDeadlineSeconds"]); });
  read_part([&] { pod.closed_gates = closed_gates_of(object); });
  read_part([&] { pod.has_ephemeral_containers = !spec["ephemeralContainers"].items().empty(); });
  read_part([&] { pod.metadata_hash = hash_of_shown_metadata(object); });
}

bool may_run_twice(const bound_pod& pod) {
  const auto runs_once = [](const auto& each) { return each.second == k8s::restart_policy::never; };
  return pod.restart == k8s::restart_policy::always && std::ranges::none_of(pod.container_restarts, runs_once);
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
  const bool may_get_its_record_back = is_ours && known.may_have_unlisted_job && !known.was_dropped && !pod.is_terminal;
  if (may_get_its_record_back) return step::none;
  if (pod.deletion_grace) return step::release;
  if (pod.is_terminal) return step::none;
  if (known.was_dropped) return step::give_up;
  if (is_untouched) return step::start;

  // The record is on the disk before there is a job.
  const bool was_only_marked = is_ours && !pod.has_job;
  const bool may_run_again = !is_ours && may_run_twice(pod);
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
  for (const auto& each : our_conditions(status["conditions"])) {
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
                 .namespace_name = meta["namespace"].required_text(),
                 .node = pod["spec"]["nodeName"].text(),
                 .version = to_number<std::uint64_t>(meta["resourceVersion"].text()).value_or(0),
                 .start_time = parse_time(pod["status"]["startTime"].text()).value_or(0),
                 .has_run = phase != "Pending",
                 .is_terminal = phase == "Succeeded" || phase == "Failed",
                 .shown = to_text(owned_part(pod))};
  read.shown.shrink_to_fit();
  // A list, a watch and an answer each have it at another path, which must not change the message.
  read_spec(field(pod.value(), "pod"), read);
  if (meta["deletionTimestamp"]) read.deletion_grace = seconds_in(meta["deletionGracePeriodSeconds"]);
  // A manifest that was copied from another pod has that one's annotations, but no status.
  if (pod["status"]["startTime"]) {
    read.taken_by = meta["annotations"][instance_annotation].text();
    read.has_job = !meta["annotations"][job_annotation].text().empty();
  }
  return read;
}

k8s::restart_policy restart_policy_of(const bound_pod& pod, std::string_view container) {
  for (const auto& [name, policy] : pod.container_restarts) {
    if (name == container) return policy;
  }
  return pod.restart;
}

step next_step(const bound_pod& pod, const local_knowledge& known) {
  if (!known.has_record) return step_without_a_record(pod, known);
  const bool was_ended_by_another = pod.is_terminal && !known.has_result;
  const bool is_unwanted = pod.deletion_grace || was_ended_by_another;
  if (is_unwanted && !known.is_stopping) return step::stop;
  return pod.is_terminal ? step::none : step::show;
}

}  // namespace interlink::kubelet
