#pragma once

#include "common/journal/log_view.hpp"
#include "common/util/stored_key.hpp"
#include "daemon/planner/planner.hpp"

/// What the daemon keeps about a pod. A record is stored as lines of JSON (common/util/stored.hpp): the spec, and then
/// the progress each time it changes. It holds nothing from the pod's variables or volumes.
namespace interlink::jobs {

inline constexpr int record_version = 1;

/// The exit codes of a container that was killed, and of one that never started.
inline constexpr int killed_code = 137;
inline constexpr int never_started_code = 128;
/// That of a pod whose containers succeeded, and whose output did not arrive.
inline constexpr int lost_output_code = 1;

/// Where a pod's job goes, and how its journal comes back.
struct route {
  shared_text access_point;  // empty: the one that the flags name
  bool spooled = false;
  bool operator==(const route&) const = default;
};
BOOST_DESCRIBE_STRUCT(route, (), (access_point, spooled))

/// What the daemon needs to know of a container after the plan has gone.
struct container_spec {
  std::string name;
  shared_text image;
  k8s::container_role role = k8s::container_role::main;
  std::uint32_t index = 0;  // in the plan and in snapshots; containers that one script stands for share it
  bool probed = false;
  shared_text source;  // for a node's pod, the path or URL that the plan has for the image

  static constexpr std::array stored_keys{stored::key{"role", "part"}};
};
BOOST_DESCRIBE_STRUCT(container_spec, (), (name, image, role, index, probed, source))

/// The part of a record that never changes.
struct pod_spec {
  int version = record_version;
  std::string uid;
  std::string name;
  shared_text namespace_name;
  timestamp created = 0;
  timestamp deadline = 0;  // from activeDeadlineSeconds; 0 for none
  int queue_timeout = 0;   // in seconds; 0 for none
  k8s::restart_policy restart = k8s::restart_policy::never;
  bool spooled = false;
  std::vector<container_spec> containers;
  std::map<std::string, k8s::probe_set> probes;  // of the containers that the daemon may be asked to probe
  plan::job_request job;
  /// For a job of the Python plugin, its .jid file below the data directory. Such a pod's containers are not known.
  shared_text adopted_from;
  shared_text access_point;
  int hold_timeout = 0;      // in seconds; 0 for the default
  bool own_network = false;  // its machine's address is not the pod's
  shared_text node;          // if the daemon took the pod as that node, and not through /create
  /// The record was made from a job in the queue that the data directory did not know. Its containers are not known.
  bool recovered = false;
  shared_text virtual_node;       // the node of the interLink that created the pod
  bool in_mesh = false;           // interLink's mesh script starts the runner, and gives the job its exit code
  shared_text cluster_address;    // if the pod is part of the cluster's network
  strings folders;                // the name of each `plan::shared_folder` that the pod mounts
  string_map volume_images;       // for a node's pod, the URL of each image volume by its `image_source::owner`
  std::uint64_t fingerprint = 0;  // see `plan::pod_update`; 0 if the job takes no updates
  std::optional<plan::gang_membership> gang;
  bool defers_tokens = false;  // its plan was first stored with `pending_tokens`

  static constexpr std::array stored_keys{stored::key{"namespace_name", "space"}};
};
BOOST_DESCRIBE_STRUCT(pod_spec, (),
                      (version, uid, name, namespace_name, folders, created, deadline, queue_timeout, restart, spooled,
                       containers, probes, job, adopted_from, access_point, hold_timeout, own_network, node, recovered,
                       virtual_node, in_mesh, cluster_address, volume_images, fingerprint, gang, defers_tokens))

/// What a container did in the job's earlier attempts.
struct earlier_runs {
  std::uint32_t count = 0;
  journal::run_id last;
  journal::termination end;
};
BOOST_DESCRIBE_STRUCT(earlier_runs, (), (count, last, end))

/// Why the pod failed, where the cause lies outside its containers.
struct failure {
  shared_text reason;
  shared_text message;
  int code = 0;
  timestamp time = 0;
};
BOOST_DESCRIBE_STRUCT(failure, (), (reason, message, code, time))

/// What a pod asks for since its spec was last edited, in place of what its `pod_spec` has.
struct amendment {
  std::uint64_t fingerprint = 0;
  timestamp deadline = 0;
  plan::resources needs;
  std::vector<container_spec> ephemeral_containers;
};
BOOST_DESCRIBE_STRUCT(amendment, (), (fingerprint, deadline, needs, ephemeral_containers))

/// The part of a record that is written again at each change.
struct pod_progress {
  std::string job;                    // CLUSTER.PROC; empty until it is known
  journal::snapshot state;            // attempt 0 until the runner's first snapshot
  std::vector<earlier_runs> earlier;  // by container
  std::optional<failure> failed;
  bool settled = false;               // the job has left the queue, or there will never be one
  bool delivered = false;             // HTCondor has uploaded the output that the runner left to it
  shared_text memory_kill;            // how HTCondor stopped the last attempt, if that was for its memory
  std::optional<route> rerouted;      // in place of the spec's
  bool stops_for_deletion = false;    // its delete has found containers that no eviction had interrupted
  std::optional<int> deletion_grace;  // if its delete gave less than the spec
  timestamp remove_after = 0;         // if it gave more: when only the spec's is left, which HTCondor allows for
  std::optional<amendment> amended;
};
BOOST_DESCRIBE_STRUCT(pod_progress, (),
                      (job, state, earlier, failed, settled, delivered, memory_kill, rerouted, deletion_grace,
                       remove_after, amended, stops_for_deletion))

/// A pod's stored state.
struct record {
  pod_spec spec;
  pod_progress progress;

  [[nodiscard]] bool runs_only_once() const { return spec.restart == k8s::restart_policy::never; }
  [[nodiscard]] bool is_spooled() const { return progress.rerouted ? progress.rerouted->spooled : spec.spooled; }
  [[nodiscard]] const std::string& access_point() const {
    return progress.rerouted ? progress.rerouted->access_point.str() : spec.access_point.str();
  }
  [[nodiscard]] route current_route() const { return {access_point(), is_spooled()}; }
  [[nodiscard]] timestamp deadline() const { return progress.amended ? progress.amended->deadline : spec.deadline; }
  [[nodiscard]] const plan::resources& needs() const {
    return progress.amended ? progress.amended->needs : spec.job.needs;
  }
  [[nodiscard]] std::uint64_t fingerprint() const {
    return progress.amended ? progress.amended->fingerprint : spec.fingerprint;
  }
  /// Whether edits of the pod can reach its containers. A site may have installed a runner that is too old for that.
  [[nodiscard]] bool takes_updates() const {
    return spec.fingerprint != 0 && (progress.state.containers.empty() || progress.state.updates);
  }
  /// Also an ephemeral one. Null if there is none.
  [[nodiscard]] const container_spec* find_container(std::string_view name) const;
  [[nodiscard]] int hold_timeout() const {
    return spec.hold_timeout > 0 ? spec.hold_timeout : config::job_settings::default_hold_timeout;
  }
};

pod_spec make_spec(const plan::planned_pod& planned, timestamp now);
/// Each line starts with its newline, which ends whatever a torn write has left before it.
std::string to_line(const pod_spec& spec);
std::string to_line(const pod_progress& progress);
/// Takes the last intact progress. `fault::newer_format` means that a later release wrote the record.
result<record> read_record(std::string_view lines);

}  // namespace interlink::jobs
