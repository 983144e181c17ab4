#pragma once

#include "daemon/jobs/state/job_fsm.hpp"

/// A pod's status as a kubelet would give it. frontends/interlink adapts it to interLink. No IO.
namespace interlink::pods {

/// What a status needs that the pod's job_fsm does not know.
struct status_context {
  std::string_view schedd_error;  // why the schedd does not answer
  std::string_view disk_error;
  std::string idle_reason;          // why no machine takes this job
  bool lacks_room = false;          // each access point that would take the pod is at its MaxJobs
  bool stands_by = false;           // another daemon holds the node's Lease
  bool awaits_every_queue = false;  // the pod may have a job at an access point that has yet to answer
  timestamp now = 0;
};

enum class pod_phase : std::uint8_t { pending, running, succeeded, failed };
/// As Kubernetes spells it.
std::string_view name_of(pod_phase phase);

/// Which program runs a container's probes.
enum class prober_place : std::uint8_t { nowhere, daemon, runner };

/// What keeps the pod's job from running a waiting container.
enum class job_wait : std::uint8_t {
  none,  // nothing, or a step that takes a moment
  queued,
  staging_in,
  blocked,  // a limit, a hold, a suspension or an outage
};

/// A container's part of the status, which each frontend puts in its own JSON.
struct container_status {
  jobs::container_spec spec;
  journal::phase phase = journal::phase::waiting;
  std::string reason;  // why it waits
  std::string message;
  timestamp started = 0;
  std::optional<journal::termination> end;
  std::optional<journal::termination> last;  // Kubernetes' lastState
  std::uint32_t restarts = 0;
  journal::probe_results probes;
  prober_place probed_by = prober_place::nowhere;
  job_wait waits_for = job_wait::none;
  bool pulling = false;    // it waits for its image
  bool backs_off = false;  // it waits for its restart
  bool protects_submounts = false;
  shared_text image_id;
};

/// How far the edits of a pod's spec have reached its job.
struct edit_status {
  bool takes_updates = false;
  std::uint64_t fingerprint = 0;  // of the spec that the job follows; 0 while it is between two
  journal::resize_outcome resize = journal::resize_outcome::applied;
  shared_text resize_error;
  shared_text link_error;  // why no update can reach the runner at present
};

/// What both frontends report about a pod.
struct pod_status {
  std::string uid;
  std::string name;
  std::string namespace_name;
  timestamp created = 0;  // its record; 0 if it has none
  std::string job;
  std::string machine;
  std::string machine_address;
  std::string pod_address;  // in the cluster's network, or else its machine's; empty if neither leads to it
  std::string access_point;
  pod_phase phase = pod_phase::pending;
  bool deleted = false;
  bool is_over = false;  // no container's state will change again
  bool stages_out = false;
  bool spooled = false;
  bool adopted = false;   // from the Python plugin, or recovered from the queue
  bool presumed = false;  // the job runs, but its runner reports nothing, so every container is taken to run
  std::string delivery;   // what the pod waits for, once its containers have succeeded
  shared_text restored;   // what of an earlier attempt's files is back
  std::optional<jobs::failure> failure;
  strings notices;  // what the pod asks for and does not get, and what the daemon cannot tell about it
  std::vector<container_status> containers;
  std::vector<container_status> ephemeral_containers;
  edit_status edits;
};

/// `containers` stand in for those of an adopted job, whose own are not known.
pod_status status_of(const jobs::job_fsm& pod, const status_context& context,
                     const std::vector<jobs::container_spec>& containers = {{.name = "job"}});
pod_phase phase_of(const jobs::job_fsm& pod, timestamp now);
/// Whether the status can change although the pod's job_fsm does not.
bool depends_on_context(const jobs::job_fsm& pod);

/// Our message and then the container's.
std::string termination_message(const journal::termination& end);
std::string last_failure(const journal::probe_results& probes);

/// The run whose log is meant: the latest that has started, or with `previous` the one in `lastState`.
std::optional<journal::run_id> choose_run(const jobs::record& pod, std::uint32_t container, bool previous);
/// How the run ended, if that is known.
const journal::termination* termination_of(const jobs::record& pod, const journal::run_id& run);
/// Whether the run will write no more.
bool is_over(const jobs::job_fsm& pod, const journal::run_id& run);

}  // namespace interlink::pods
