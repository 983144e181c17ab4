#include "daemon/frontends/kubelet/status/event_generator.hpp"

#include <algorithm>

#include "common/plan/update.hpp"
#include "daemon/frontends/kubelet/status/conditions.hpp"

namespace interlink::kubelet {
namespace {

/// Something that holds for a while. Its event is emitted when it begins.
struct event_cause {
  event emits;
  std::string occasion;  // sets it apart from an earlier one with the same message

  [[nodiscard]] std::uint64_t key() const {
    return stable_hash(cat(emits.reason, emits.message, emits.field_path, occasion));
  }
};

std::string field_path_of(const jobs::container_spec& container) {
  std::string_view list = "initContainers";
  if (container.role == k8s::container_role::main) list = "containers";
  if (container.role == k8s::container_role::ephemeral) list = "ephemeralContainers";
  return cat("spec.", list, "{", container.name, "}");
}

/// Why the pod as a whole waits, if that is worth an event.
std::optional<event> pod_wait_event(const pods::container_status& container) {
  if (container.waits_for == pods::job_wait::none) return std::nullopt;
  const bool is_warning = container.waits_for == pods::job_wait::blocked;
  return event{is_warning, container.reason, container.message};
}

/// Lists all that holds of a pod in one status.
class event_cause_finder {
 public:
  explicit event_cause_finder(const std::vector<std::uint64_t>& emitted) : emitted_(&emitted) {}

  std::vector<event_cause> find(const bound_pod& pod, const pods::pod_status& status) {
    if (!status.job.empty()) {
      const auto where = status.access_point.empty() ? "" : " at " + status.access_point;
      causes_.push_back({{false, "Submitted", cat("Submitted as HTCondor job ", status.job, where)}});
    }
    const auto main = std::ranges::find(status.containers, k8s::container_role::main,
                                        [](const auto& each) { return each.spec.role; });
    if (main != status.containers.end()) {
      if (auto wait = pod_wait_event(*main)) causes_.push_back({std::move(*wait)});
    }
    for (const auto& container : status.containers) add_container(status, container);
    for (const auto& container : status.ephemeral_containers) add_container(status, container);
    if (!status.uid.empty()) add_unapplied_edits(pod, status);
    for (const auto& notice : status.notices) causes_.push_back({{true, "Notice", notice}});
    if (!status.restored.empty()) causes_.push_back({{false, "Restored", status.restored}});
    if (!status.delivery.empty()) causes_.push_back({{false, "StagingOut", status.delivery}});
    if (status.failure) causes_.push_back({{true, status.failure->reason, status.failure->message}});
    return std::move(causes_);
  }

 private:
  void add_container(const pods::pod_status& status, const pods::container_status& container) {
    const auto& name = container.spec.name;
    const auto path = field_path_of(container.spec);
    const auto run = cat(container.restarts);
    add_image(container, path);
    if (container.started != 0)
      causes_.push_back({{false, "Started", cat("Started container ", name, " on ", status.machine), path}, run});

    if (!container.probes.failure.empty()) {
      const event unhealthy{true, "Unhealthy", "Failed " + pods::last_failure(container.probes), path};
      causes_.push_back({unhealthy, run});
      const bool has_relapsed = container.probes.was_ready && !container.probes.ready;
      if (has_relapsed && container.phase == journal::phase::running) causes_.push_back({unhealthy, run + " again"});
    }

    if (!container.probes.warning.empty())
      causes_.push_back({{true, "ProbeWarning", container.probes.warning.str(), path}, run});

    const auto& termination = container.end ? container.end : container.last;
    if (termination) add_termination(name, *termination, path);
    // Without a record, the start's failure has given this event.
    if (container.reason == "CreateContainerConfigError" && !status.uid.empty())
      causes_.push_back({{true, "Failed", "Error: " + container.message, path}});
    if (container.backs_off)
      causes_.push_back({{true, "BackOff", "Back-off restarting failed container " + name, path}, run});
    if (status.deleted && container.phase == journal::phase::running)
      causes_.push_back({{false, "Killing", "Stopping container " + name, path}});
  }

  void add_unapplied_edits(const bound_pod& pod, const pods::pod_status& status) {
    const auto add = [this](std::string message, std::string path = {}) {
      causes_.push_back({{true, "UpdateNotApplied", std::move(message), std::move(path)}});
    };
    const auto& edits = status.edits;
    if (pod.has_more_ephemeral_containers)
      add(cat("Only the first ", plan::max_ephemeral_containers, " ephemeral containers run"));
    if (edits.takes_updates) {
      const bool is_held_up = edits.fingerprint != pod.fingerprint && !edits.link_error.empty();
      if (is_held_up) add(cat("The edit waits for the pod's link: ", edits.link_error));
      return;
    }
    if (!pod.ephemeral_containers.empty()) add(cat("Ephemeral containers do not run", since_it_takes_no_updates));
    for (const auto& container : status.containers) {
      const auto listed = std::ranges::find(pod.containers, container.spec.name, &jobs::container_spec::name);
      if (listed == pod.containers.end() || listed->image == container.spec.image) continue;
      add(cat("The image stays ", quote(container.spec.image), since_it_takes_no_updates),
          field_path_of(container.spec));
    }
  }

  void add_image(const pods::container_status& container, const std::string& path) {
    const auto image = cat("\"", container.spec.image, "\"");
    const event_cause pulling{{false, "Pulling", "Pulling image " + image, path}};
    if (container.pulling) causes_.push_back(pulling);
    if (container.started != 0 && std::ranges::contains(*emitted_, pulling.key()))
      causes_.push_back({{false, "Pulled", "Pulled image " + image, path}});
    if (container.reason == "ErrImagePull" || container.reason == "ErrImageNeverPull")
      causes_.push_back({{true, "Failed", cat("Failed to pull image ", image, ": ", container.message), path}});
    if (container.reason == "ImagePullBackOff")
      causes_.push_back({{false, "BackOff", "Back-off pulling image " + image, path}});
  }

  void add_termination(const std::string& name, const journal::termination& end, const std::string& path) {
    const auto when = cat(end.finished);
    const bool never_started = end.reason == "StartError" || end.reason == "CreateContainerConfigError";
    if (end.stopped_for == journal::failed_check::probe) {
      causes_.push_back({{false, "Killing", cat("Container ", name, " was ", end.message), path}, when});
    } else if (end.stopped_for == journal::failed_check::post_start) {
      causes_.push_back({{true, "FailedPostStartHook", pods::termination_message(end), path}, when});
    } else if (end.stopped_for == journal::failed_check::spec) {
      causes_.push_back(
          {{false, "Killing", cat("Container ", name, " definition changed, will be restarted"), path}, when});
    } else if (never_started) {
      causes_.push_back({{true, "Failed", "Error: " + pods::termination_message(end), path}, when});
    }
  }

  const std::vector<std::uint64_t>* emitted_;
  std::vector<event_cause> causes_;
};

}  // namespace

std::vector<event> event_generator::generate(const bound_pod& pod, const pods::pod_status& status) {
  std::vector<event> fresh;
  std::vector<std::uint64_t> keys;
  for (auto& each : event_cause_finder(emitted_).find(pod, status)) {
    keys.push_back(each.key());
    if (!std::ranges::contains(emitted_, keys.back())) fresh.push_back(std::move(each.emits));
  }
  emitted_ = std::move(keys);
  return fresh;
}

bool event_generator::take_allowance(instant now) {
  constexpr duration refill_period = 5min;
  constexpr int burst = 25;
  const auto spent_until = std::max(spent_until_, now) + refill_period;
  if (spent_until > now + burst * refill_period) return false;
  spent_until_ = spent_until;
  return true;
}

}  // namespace interlink::kubelet
