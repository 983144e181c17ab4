#pragma once

#include "journal/log_view.hpp"
#include "plan/planner.hpp"

/// What the daemon keeps about a pod. A record is stored as lines of JSON (base/stored.hpp): the spec, and then the
/// progress each time it changes. It holds nothing from the pod's variables or volumes.
namespace interlink::pods {

inline constexpr int record_version = 1;

struct container_spec {
  std::string name;
  std::string image;
  kube::role part = kube::role::main;
  std::uint32_t index = 0;  // in the plan and in snapshots; containers that one script stands for share it
  bool probed = false;
};
BOOST_DESCRIBE_STRUCT(container_spec, (), (name, image, part, index, probed))

struct pod_spec {
  int version = record_version;
  std::string uid;
  std::string name;
  std::string space;
  timestamp created = 0;
  timestamp deadline = 0;
  int queue_timeout = 0;
  kube::restart_policy restart = kube::restart_policy::never;
  bool spooled = false;
  std::vector<container_spec> containers;
  std::map<std::string, kube::probe_set> probes;  // of the containers that the daemon may be asked to probe
  plan::job_request job;
  /// For a job of the Python plugin, its .jid file below the data folder. Such a pod's containers are not known.
  std::string adopted_from;
};
BOOST_DESCRIBE_STRUCT(pod_spec, (),
                      (version, uid, name, space, created, deadline, queue_timeout, restart, spooled, containers,
                       probes, job, adopted_from))

/// What a container did in the job's earlier attempts.
struct earlier_runs {
  std::uint32_t count = 0;
  journal::run_id last;
  journal::ending end;
};
BOOST_DESCRIBE_STRUCT(earlier_runs, (), (count, last, end))

/// Why the pod failed, where the cause lies outside its containers.
struct failure {
  std::string reason;
  std::string message;
  int code = 0;
  timestamp time = 0;
};
BOOST_DESCRIBE_STRUCT(failure, (), (reason, message, code, time))

struct pod_progress {
  std::string job;
  journal::snapshot state;  // attempt 0 until the runner has spoken
  std::vector<earlier_runs> earlier;
  std::optional<failure> failed;
  bool settled = false;  // the job has left the queue, or there will never be one
  std::string memory_kill;  // how HTCondor stopped the last attempt, if that was for its memory
};
BOOST_DESCRIBE_STRUCT(pod_progress, (), (job, state, earlier, failed, settled, memory_kill))

/// HTCondor's JobStatus.
enum class job_status : std::uint8_t { unknown, idle, running, removed, completed, held, transferring, suspended };

struct record {
  pod_spec spec;
  pod_progress progress;
  // From the last queue query, and not stored.
  job_status status = job_status::unknown;
  std::string hold_reason;
  std::string vacate_reason;

  [[nodiscard]] bool adopted() const { return !spec.adopted_from.empty(); }
};

pod_spec make_spec(const plan::planned_pod& planned, timestamp now);
/// Each line starts with its newline, which ends whatever a torn write has left before it.
std::string to_line(const pod_spec& spec);
std::string to_line(const pod_progress& progress);
/// Takes the last intact progress. `fault::refused` means that a later release wrote the record.
result<record> read_record(std::string_view lines);

}  // namespace interlink::pods
