#pragma once

#include "daemon/jobs/state/record.hpp"

/// The daemon as a Kubernetes node. The API server is the truth about which pods should exist.
namespace interlink::kubelet {

/// Names the data directory that has taken the pod. It is written before there can be a job.
inline constexpr std::string_view instance_annotation = "htcondor-job.vk.io/instance";
inline constexpr std::string_view job_annotation = "htcondor-job.vk.io/job";
inline constexpr std::string_view machine_annotation = "htcondor-job.vk.io/machine";

/// What is kept of a Pod that is bound to this node. It holds nothing from its variables or volumes.
struct bound_pod {
  std::string uid;
  std::string name;
  shared_text namespace_name;
  shared_text node;
  /// The UID of its controller, if that replaces a failed pod with no limit. A Job counts its failures, and is left
  /// out.
  shared_text controller;
  /// Why some of it could not be read. The members that this left unread are empty.
  shared_text unreadable;
  std::uint64_t version = 0;
  std::vector<jobs::container_spec> containers;  // init containers and sidecars first
  k8s::restart_policy restart = k8s::restart_policy::always;
  std::vector<std::pair<std::string, k8s::restart_policy>> container_restarts;  // of those that have their own
  strings pull_secrets;
  int deadline = 0;
  std::optional<int> deletion_grace;  // present once it is being deleted
  shared_text closed_gates;           // why its readiness gates keep it from being ready
  std::uint64_t metadata_hash = 0;    // of its labels and annotations, if a volume shows any
  bool has_ephemeral_containers = false;

  // What the API server shows of it.
  timestamp start_time = 0;
  bool has_run = false;
  bool is_terminal = false;
  bool has_job = false;
  shared_text taken_by;  // an instance, which may have given it a job
  std::string shown;     // `owned_part`, as text
};

/// Throws `validation_error` only if it cannot tell which pod that is, or what the API server shows of it.
bound_pod read_bound_pod(const field& pod);
/// The container's own, or else the pod's.
k8s::restart_policy restart_policy_of(const bound_pod& pod, std::string_view container);
/// All that this node writes, in the form that `status_to_show` gives: conditions are keyed by their type, the
/// annotations stand beside the status, and nothing is empty. Throws `validation_error`.
json::object owned_part(const field& pod);

/// Drops what is null or empty, as the API server mostly does.
void prune(json::object& object);

/// What the daemon knows of a bound pod, beside what the API server says.
struct local_knowledge {
  std::string_view instance;
  bool has_record = false;
  bool has_result = false;
  bool is_stopping = false;
  bool was_dropped = false;          // it had a record, which has been deleted or damaged
  bool predecessor_lingers = false;  // an earlier data directory's jobs may still be in a queue
  bool may_have_unlisted_job =
      false;  // a queue has not been read yet, and the data directory may be older than its jobs
};

enum class step : std::uint8_t {
  none,
  start,
  show,     // its record's status
  stop,     // its job
  give_up,  // fail it, since it may have run and nothing is known of that
  release,  // its containers have stopped, so its object may go
};

step next_step(const bound_pod& pod, const local_knowledge& known);

}  // namespace interlink::kubelet
