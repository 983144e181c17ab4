#pragma once

#include "daemon/frontends/kubelet/status/published_status.hpp"
#include "daemon/jobs/state/record.hpp"

/// The daemon as a Kubernetes node. The API server is the truth about which pods should exist.
namespace interlink::kubelet {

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
  std::vector<repeated_spec> repeated;                                          // in the order of `containers`
  std::int64_t generation = 0;
  strings pull_secrets;
  int deadline = 0;                   // activeDeadlineSeconds; 0 if it has none
  std::optional<int> deletion_grace;  // present once it is being deleted
  shared_text closed_gates;           // why its readiness gates keep it from being ready
  std::uint64_t metadata_hash = 0;    // of its labels and annotations, if a volume shows any
  std::uint64_t edit_hash = 0;        // changes when another than this node edits its spec, labels or annotations
  std::uint64_t fingerprint = 0;      // see `spec_fingerprint`
  std::vector<jobs::container_spec> ephemeral_containers;  // up to `plan::max_ephemeral_containers`
  bool has_more_ephemeral_containers = false;

  // Its status on the API server, and what `set_published` derives from that.
  timestamp start_time = 0;
  bool has_run = false;
  bool is_terminal = false;
  bool has_job = false;
  shared_text taken_by;  // an instance, which may have given it a job
  published_status published;
};

/// 0 if it is no number.
std::uint64_t resource_version_of(const field& pod);
/// Throws `validation_error` only if it cannot tell which pod that is, or what its status is.
bound_pod read_bound_pod(const field& pod);
/// Of the parts of its spec that can be edited while it runs: images, resources, deadline and ephemeral containers.
/// It is never 0.
std::uint64_t spec_fingerprint(const field& pod, bool counts_ephemeral_containers = true);
/// Those that the node runs.
std::vector<field> ephemeral_containers_of(const field& pod);
/// The container's own, or else the pod's.
k8s::restart_policy restart_policy_of(const bound_pod& pod, std::string_view container);
repeated_spec repeated_spec_of(const bound_pod& pod, std::string_view container);
void set_published(bound_pod& pod, published_status status);

/// What the daemon knows of a bound pod, beside what the API server says.
struct local_knowledge {
  std::string_view instance;         // names this data directory
  bool has_record = false;           // the pod service has the pod
  bool has_result = false;           // its record has succeeded or failed
  bool is_stopping = false;          // its record has been deleted, with the present grace period
  bool was_dropped = false;          // it had a record, which has been deleted or damaged
  bool predecessor_lingers = false;  // an earlier data directory's jobs may still be in a queue
  /// A queue has not been read yet, and the data directory may be older than its jobs.
  bool may_have_unlisted_job = false;
  shared_text lease_mark;  // the instance under which `lease_marks` has the pod
};

/// The instance that may have given the pod a job, by its object or else by the Lease; empty if none has.
const shared_text& marked_by(const bound_pod& pod, const local_knowledge& known);
/// Whether a mark in the Lease would say more than the object does.
inline bool may_need_lease_mark(const bound_pod& pod) { return pod.taken_by.empty() && !pod.is_terminal; }

/// What a sync of the pod is to do.
enum class step : std::uint8_t {
  none,
  start,
  publish,  // its record's status
  stop,     // its job
  give_up,  // fail it, since it may have run and nothing is known of that
  release,  // its containers have stopped, so its object may go
};

step next_step(const bound_pod& pod, const local_knowledge& known);

}  // namespace interlink::kubelet
