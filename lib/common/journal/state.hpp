#pragma once

#include <compare>
#include <optional>

#include "common/k8s/probe.hpp"
#include "common/util/result.hpp"
#include "common/util/shared_text.hpp"
#include "common/util/stored_key.hpp"
#include "common/util/time.hpp"

/// The state of a pod in one attempt of its job. The runner publishes it whole, so the newest snapshot is all that a
/// reader needs. `message` is the runner's text; `output` is the container's, and never goes into a job ad.
namespace interlink::journal {

/// A record's place in a journal: HTCondor's attempt at the job, from 1, and the record's number in it.
struct position {
  std::uint32_t attempt = 0;
  std::uint64_t sequence = 0;
  auto operator<=>(const position&) const = default;
};
BOOST_DESCRIBE_STRUCT(position, (), (attempt, sequence))

/// The check whose failure made the runner stop a container. With `spec`, the run no longer matched the pod's.
enum class failed_check : std::uint8_t { none, probe, post_start, spec };
BOOST_DESCRIBE_ENUM(failed_check, none, probe, post_start, spec)

/// How one run of a container ended.
struct termination {
  int code = 0;
  std::string reason;
  std::string message;
  std::string output;
  timestamp started = 0;
  timestamp finished = 0;
  std::uint64_t log_size = 0;
  bool interrupted = false;  // it was stopped because HTCondor stopped the job, so it is no result of the pod's
  failed_check stopped_for = failed_check::none;
  bool operator==(const termination&) const = default;
};
BOOST_DESCRIBE_STRUCT(termination, (),
                      (code, reason, message, output, started, finished, log_size, interrupted, stopped_for))

/// What the probes of a container's latest run have found.
struct probe_results {
  bool started = false;
  bool ready = false;
  bool was_ready = false;
  std::string failure;  // of the last probe that failed
  std::string output;
  shared_text warning;  // of the last probe that succeeded with one
  bool operator==(const probe_results&) const = default;
};
BOOST_DESCRIBE_STRUCT(probe_results, (), (started, ready, was_ready, failure, output, warning))

/// Terminated is final: a container that will run again is waiting.
enum class phase : std::uint8_t { waiting, running, terminated };
BOOST_DESCRIBE_ENUM(phase, waiting, running, terminated)

/// Who listens on the machine's TCP ports that the pod declares or probes.
struct port_holders {
  std::vector<std::uint16_t> pod;
  std::vector<std::uint16_t> others;
  std::vector<std::uint16_t> nobody;
  bool operator==(const port_holders&) const = default;
};
BOOST_DESCRIBE_STRUCT(port_holders, (), (pod, others, nobody))

/// The source of a Kubernetes ContainerStatus.
struct container_state {
  phase now = phase::waiting;
  std::string reason;  // why it waits
  std::string message;
  std::uint32_t runs = 0;  // how often it was started; the latest run has this number
  timestamp started = 0;
  std::optional<termination> ended;     // of the latest run, or of a container that was never started
  std::optional<termination> previous;  // of the run before
  probe_results probes;
  bool daemon_probes = false;       // the daemon runs the probes, and `probes` is its to fill
  bool pulling = false;             // it waits for its image to be fetched or unpacked
  bool backs_off = false;           // it waits for its restart, which does not follow at once
  bool protects_submounts = false;  // it has mounts with recursiveReadOnly, and the machine could give them that
  shared_text image_id;             // REGISTRY/REPOSITORY@DIGEST, once the runner knows that
  shared_text edited_image;         // see `plan::container`
  bool operator==(const container_state&) const = default;
};
BOOST_DESCRIBE_STRUCT(container_state, (),
                      (now, reason, message, runs, started, ended, previous, probes, daemon_probes, pulling, backs_off,
                       image_id, edited_image, protects_submounts))

/// How far the output is that a pod stages out.
enum class delivery : std::uint8_t {
  pending,
  left_to_htcondor,  // it has arrived if the job completes
  arrived,
};
BOOST_DESCRIBE_ENUM(delivery, pending, left_to_htcondor, arrived)

inline constexpr std::string_view stage_in_failed = "StageInFailed";
inline constexpr std::string_view stage_out_failed = "StageOutFailed";

/// What has become of the resources that the pod's spec has now.
enum class resize_outcome : std::uint8_t {
  applied,
  infeasible,  // they do not fit the slot
  blocked,     // a memory limit is below what is in use, so it is tried again
};
BOOST_DESCRIBE_ENUM(resize_outcome, applied, infeasible, blocked)

/// What a runner that takes updates (common/plan/update.hpp) says of them.
struct update_state {
  std::int64_t slot_cpus = 0;
  std::int64_t slot_memory_mib = 0;
  std::uint32_t wanted = 0;       // rises whenever a container is about to start, and asks for an update
  std::uint64_t fingerprint = 0;  // of the last update; 0 before the first
  resize_outcome resize = resize_outcome::applied;
  shared_text resize_error;
  bool operator==(const update_state&) const = default;
};
BOOST_DESCRIBE_STRUCT(update_state, (), (slot_cpus, slot_memory_mib, wanted, fingerprint, resize, resize_error))

/// Where a pod of a gang is, in this attempt.
enum class barrier_stage : std::uint8_t { before, waiting, passed };
BOOST_DESCRIBE_ENUM(barrier_stage, before, waiting, passed)

/// A snapshot without a version says only in its messages what `stopped_for`, `pulling` and `backs_off` say.
inline constexpr int snapshot_version = 1;

/// The whole state of a pod, as its runner sees it. A later one replaces it.
struct snapshot {
  position at;
  std::vector<container_state> containers;  // in the plan's order
  shared_text machine;                      // the execute machine's name
  shared_text address;                      // and its IP address
  bool interrupted = false;                 // HTCondor is stopping the job
  bool done = false;                        // the runner has no more to do, and this attempt's logs are complete
  bool abridged = false;                    // the journal has more to say than this copy
  barrier_stage barrier = barrier_stage::before;
  delivery output = delivery::pending;
  shared_text failure;         // why the runner could not see the pod through
  shared_text failure_reason;  // the same as a status reason, if it is about staging
  shared_text requeued;        // why the runner has started nothing here, and put the job back in the queue
  shared_text restored;        // what of an earlier attempt's files is back
  strings notices;             // what the pod asks for and does not get
  shared_text link_error;      // why the runner cannot call the daemon
  std::vector<std::uint32_t> pull_milliseconds;  // for each image that had to be fetched or unpacked
  std::optional<port_holders> ports;             // once the daemon probes a container; earlier releases stored none
  std::optional<update_state> updates;
  int version = snapshot_version;
  bool operator==(const snapshot&) const = default;

  static constexpr std::array stored_keys{stored::key{"link_error", "link_problem"}};
};
BOOST_DESCRIBE_STRUCT(snapshot, (),
                      (at, containers, machine, address, interrupted, done, abridged, output, failure, failure_reason,
                       requeued, notices, link_error, pull_milliseconds, ports, updates, barrier, restored, version))

/// Whether a container's process was started in the attempt, or failed to start. Waiting for an image is neither.
bool has_begun(const snapshot& state);

/// Brings a snapshot of an earlier version up to the present one. The decoders here call it.
snapshot migrate(snapshot state);

std::string encode(const snapshot& state);
result<snapshot> decode(std::string_view text);

/// The job attribute that carries the snapshot of a spooled job.
inline constexpr std::string_view state_attribute = "InterlinkState";
/// One word that fits chirp's limit, without the containers' own output. If need be, it gives only the position.
std::string to_attribute(snapshot state);
result<snapshot> from_attribute(std::string_view word);

/// The job attribute in which the daemon gives a deleted pod's grace period, in seconds, if that is not the plan's.
inline constexpr std::string_view grace_attribute = "InterlinkGracePeriod";

/// The daemon's request to kill a run whose probe failed. It travels in the job attribute `kill_attribute(index)`.
struct kill_request {
  std::uint32_t attempt = 0;
  std::uint32_t run = 0;
  k8s::probe_kind probe = k8s::probe_kind::startup;
  std::string failure;
};
BOOST_DESCRIBE_STRUCT(kill_request, (), (attempt, run, probe, failure))

std::string kill_attribute(std::size_t container);
std::string to_attribute(const kill_request& request);
result<kill_request> read_kill_request(std::string_view word);

}  // namespace interlink::journal
