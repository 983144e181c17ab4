#include "daemon/frontends/kubelet/pods/bound_pod.hpp"

#include <algorithm>

#include "common/plan/update.hpp"
#include "daemon/planner/inputs.hpp"

namespace interlink::kubelet {
namespace {

/// The message of a condition names each closed gate, and a pod may have thousands.
constexpr std::size_t max_gates_message = 1000;
/// The status repeats it. A pod with a longer one is refused.
constexpr std::size_t max_image_name = 1024;

std::string closed_gates_of(const field& pod) {
  string_map statuses;
  for (const auto& each : pod["status"]["conditions"].items()) statuses[each["type"].text()] = each["status"].text();
  strings closed;
  for (const auto& gate : pod["spec"]["readinessGates"].items()) {
    const auto type = gate["conditionType"].text();
    const auto found = statuses.find(type);
    if (found == statuses.end()) {
      closed.push_back(cat("the readiness gate ", quote(type), " has no condition"));
    } else if (found->second != "True") {
      closed.push_back(cat("the readiness gate ", quote(type), " is ", found->second));
    }
  }
  return one_line(join(closed, ", "), max_gates_message);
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
    pod.repeated.push_back(read_repeated_spec(source));
  };
  for (const auto& each : inits) add(each, k8s::container_role::init);
  for (const auto& each : mains) add(each, k8s::container_role::main);
}

void read_ephemeral_containers(const field& object, bound_pod& pod) {
  for (const auto& each : ephemeral_containers_of(object)) {
    pod.ephemeral_containers.push_back(
        {each["name"].text(), each["image"].text().substr(0, max_image_name), k8s::container_role::ephemeral});
  }
  pod.has_more_ephemeral_containers =
      object["spec"]["ephemeralContainers"].items().size() > pod.ephemeral_containers.size();
}

std::string controller_of(const field& metadata) {
  for (const auto& owner : metadata["ownerReferences"].items()) {
    if (!owner["controller"].flag()) continue;
    const bool is_a_job = owner["kind"].text() == "Job" && owner["apiVersion"].text().starts_with("batch/");
    return is_a_job ? "" : owner["uid"].text();
  }
  return {};
}

std::uint64_t hash_of_projected_metadata(const field& pod) {
  const auto text_of = [](const field& part) { return part ? to_text(part.value()) : ""; };
  const auto volumes = text_of(pod["spec"]["volumes"]);
  if (!volumes.contains("metadata.labels") && !volumes.contains("metadata.annotations")) return 0;
  return stable_hash(text_of(pod["metadata"]["labels"]) + text_of(pod["metadata"]["annotations"]));
}

std::uint64_t hash_of_edits(const field& metadata) {
  auto text = cat(metadata["generation"].number(0, 0, INT64_MAX));
  for (const auto* part : {"labels", "annotations"}) {
    for (const auto& [key, value] : metadata[part].text_map()) {
      const bool is_ours = key == instance_annotation || key == job_annotation || key == machine_annotation;
      if (!is_ours) text += cat("\n", key, "=", value);
    }
  }
  return stable_hash(text);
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
  read_part([&] { read_ephemeral_containers(object, pod); });
  read_part([&] { pod.fingerprint = spec_fingerprint(object); });
  read_part([&] { pod.metadata_hash = hash_of_projected_metadata(object); });
  read_part([&] { pod.generation = object["metadata"]["generation"].number(0, 0, INT64_MAX); });
  read_part([&] { pod.edit_hash = hash_of_edits(object["metadata"]); });
}

bool may_run_twice(const bound_pod& pod) {
  const auto runs_once = [](const auto& each) { return each.second == k8s::restart_policy::never; };
  return pod.restart == k8s::restart_policy::always && std::ranges::none_of(pod.container_restarts, runs_once);
}

step step_without_a_record(const bound_pod& pod, const local_knowledge& known) {
  const bool is_ours = marked_by(pod, known) == known.instance;
  const bool is_untouched = marked_by(pod, known).empty() && !pod.has_run;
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

std::uint64_t resource_version_of(const field& pod) {
  return to_number<std::uint64_t>(pod["metadata"]["resourceVersion"].text()).value_or(0);
}

bound_pod read_bound_pod(const field& pod) {
  const auto meta = pod["metadata"];
  bound_pod read{.uid = meta["uid"].required_text(),
                 .name = meta["name"].required_text(),
                 .namespace_name = meta["namespace"].required_text(),
                 .node = pod["spec"]["nodeName"].text(),
                 .version = resource_version_of(pod)};
  set_published(read, read_published_status(pod));
  // A list, a watch and a response each have it at another path, which must not change the message.
  read_spec(field(pod.value(), "pod"), read);
  if (meta["deletionTimestamp"]) read.deletion_grace = seconds_in(meta["deletionGracePeriodSeconds"]);
  return read;
}

std::vector<field> ephemeral_containers_of(const field& pod) {
  auto all = pod["spec"]["ephemeralContainers"].items();
  if (all.size() > plan::max_ephemeral_containers) all.erase(all.begin() + plan::max_ephemeral_containers, all.end());
  return all;
}

std::uint64_t spec_fingerprint(const field& pod, bool counts_ephemeral_containers) {
  const auto text_of = [](const field& part) { return part ? to_text(part.value()) : ""; };
  auto text = cat(text_of(pod["spec"]["activeDeadlineSeconds"]), "\n", text_of(pod["spec"]["resources"]));
  for (const auto& each : k8s::all_containers(pod))
    text += cat("\n", text_of(each["image"]), text_of(each["resources"]));
  if (counts_ephemeral_containers) text += std::string(ephemeral_containers_of(pod).size(), '+');
  return stable_hash(text) | 1;
}

void set_published(bound_pod& pod, published_status status) {
  pod.start_time = status.start_time;
  pod.has_run = status.phase != pods::pod_phase::pending;
  pod.is_terminal = status.phase == pods::pod_phase::succeeded || status.phase == pods::pod_phase::failed;
  // A manifest that was copied from another pod has that one's annotations, but no status.
  const bool has_own_annotations = status.start_time != 0;
  pod.taken_by = has_own_annotations ? status.instance : shared_text();
  pod.has_job = has_own_annotations && !status.job.empty();
  pod.published = std::move(status);
}

k8s::restart_policy restart_policy_of(const bound_pod& pod, std::string_view container) {
  for (const auto& [name, policy] : pod.container_restarts) {
    if (name == container) return policy;
  }
  return pod.restart;
}

repeated_spec repeated_spec_of(const bound_pod& pod, std::string_view container) {
  for (std::size_t index = 0; index < pod.repeated.size(); ++index) {
    if (pod.containers.at(index).name == container) return pod.repeated[index];
  }
  return {};
}

const shared_text& marked_by(const bound_pod& pod, const local_knowledge& known) {
  return pod.taken_by.empty() ? known.lease_mark : pod.taken_by;
}

step next_step(const bound_pod& pod, const local_knowledge& known) {
  if (!known.has_record) return step_without_a_record(pod, known);
  const bool was_ended_by_another = pod.is_terminal && !known.has_result;
  const bool is_unwanted = pod.deletion_grace || was_ended_by_another;
  if (is_unwanted && !known.is_stopping) return step::stop;
  return pod.is_terminal ? step::none : step::publish;
}

}  // namespace interlink::kubelet
