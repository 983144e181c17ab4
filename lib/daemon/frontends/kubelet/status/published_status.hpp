#pragma once

#include <array>

#include "common/util/json.hpp"
#include "common/util/shared_text.hpp"
#include "daemon/frontends/kubelet/status/repeated_spec.hpp"
#include "daemon/jobs/pods/status.hpp"

/// The part of a Pod object that this node writes, and its JSON. Times are whole seconds, as the API server keeps them,
/// and 0 where there is none. Texts are shared, since most are alike in all pods. No IO.
namespace interlink::kubelet {

/// Names the data directory that has taken the pod. It is written before there can be a job.
inline constexpr std::string_view instance_annotation = "htcondor-job.vk.io/instance";
inline constexpr std::string_view job_annotation = "htcondor-job.vk.io/job";
inline constexpr std::string_view machine_annotation = "htcondor-job.vk.io/machine";
/// The reason of a DisruptionTarget condition that a node has set.
inline constexpr std::string_view termination_by_kubelet = "TerminationByKubelet";

/// Kubernetes' ContainerState.
struct published_state {
  std::optional<journal::phase> phase;  // nothing for a `lastState` that is absent
  int exit_code = 0;
  shared_text reason;
  shared_text message;
  timestamp started_at = 0;
  timestamp finished_at = 0;
  std::uint64_t container_id = 0;  // only of a terminated state
  bool operator==(const published_state&) const = default;
};

/// Kubernetes' ContainerStatus.
struct published_container {
  shared_text name;
  shared_text image;
  shared_text image_id;
  published_state state;
  published_state last_state;
  std::int64_t restart_count = 0;
  bool ready = false;
  bool started = false;
  std::uint64_t container_id = 0;  // the number in its containerID; 0 if it has none
  repeated_spec repeated;
  bool operator==(const published_container&) const = default;
};

enum class condition_type : std::uint8_t {
  pod_scheduled,
  pod_ready_to_start_containers,
  initialized,
  containers_ready,
  ready,
  disruption_target,
  pod_resize_pending,
  pod_resize_in_progress,
};
inline constexpr std::size_t condition_type_count = 8;

enum class condition_status : std::uint8_t { absent, is_true, is_false, unknown };

/// Kubernetes' PodCondition.
struct pod_condition {
  condition_status status = condition_status::absent;
  shared_text reason;
  shared_text message;
  timestamp last_transition = 0;
  bool operator==(const pod_condition&) const = default;
};

/// The node's own conditions of a pod. Those of other writers, such as readiness gates, are not among them.
struct pod_conditions {
  std::array<pod_condition, condition_type_count> by_type;

  pod_condition& operator[](condition_type type) { return by_type.at(std::to_underlying(type)); }
  const pod_condition& operator[](condition_type type) const { return by_type.at(std::to_underlying(type)); }
  bool operator==(const pod_conditions&) const = default;
};

/// Kubernetes' PodStatus, and the three annotations that are written with it.
struct published_status {
  std::optional<pods::pod_phase> phase = pods::pod_phase::pending;  // nothing for Unknown, which others may write
  shared_text reason;
  shared_text message;
  timestamp start_time = 0;
  shared_text host_ip;
  shared_text pod_ip;
  pod_conditions conditions;
  std::vector<published_container> init_containers;  // with the sidecars
  std::vector<published_container> containers;
  std::vector<published_container> ephemeral_containers;

  shared_text instance;
  std::string job;
  shared_text machine;
  std::int64_t observed_generation = 0;
  bool operator==(const published_status&) const = default;
};

inline timestamp whole_seconds(timestamp time) { return time > 0 ? time - (time % one_second) : 0; }

/// From a Pod object. Throws `validation_error`.
published_status read_published_status(const field& pod);
/// With Kubernetes' names, but conditions are keyed by their type, the annotations stand beside the status, and nothing
/// is empty.
json::object to_json(const published_status& status);
/// The strategic merge patch of pods/status that leads from one to the other, for this pod and no other of its name.
json::object status_patch(const std::string& uid, const published_status& current, const published_status& desired);

}  // namespace interlink::kubelet
