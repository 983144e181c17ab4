#pragma once

#include "condor/ads.hpp"
#include "pods/record.hpp"

/// What the runner's snapshots and HTCondor's ads mean for a pod. No IO.
namespace interlink::pods {

/// A job's ad, from the queue or the history.
struct job_ad {
  std::string id;
  std::string uid;  // empty for a job that is not ours
  std::string global_id;
  job_status status = job_status::unknown;
  std::uint32_t attempts = 0;
  bool marked = false;  // a runner was about to start a pod that must run only once
  bool on_machine = false;   // it still has a shadow
  bool staged = false;       // its input has been spooled
  int hold_code = 0;
  std::string hold_reason;
  int holds = 0;
  std::string vacate_reason;
  std::string remove_reason;
  std::optional<int> exit_code;
  std::optional<int> exit_signal;
  timestamp queued = 0;
  timestamp started = 0;
  timestamp entered = 0;  // its present status
  std::string state_word;

  [[nodiscard]] bool removed_by_us() const;
  [[nodiscard]] bool awaits_input() const;
  /// A spooled submit that broke off leaves a job that will never run.
  [[nodiscard]] bool half_submitted() const;
};

/// The attributes that `read_job_ad` needs.
strings job_attributes();
job_ad read_job_ad(const condor::ad& ad, std::string_view instance);

/// Whether the pod's result is known. It never changes after that.
bool has_result(const record& pod);
/// Does nothing if the pod has a result already.
void fail_pod(record& pod, std::string reason, std::string message, timestamp now, int code = 137);

/// Takes in a snapshot, unless it is out of date. Returns whether anything changed.
bool absorb(record& pod, journal::snapshot state, timestamp now);
/// Takes in the job's ad. All of the journal that can be had must have been absorbed first.
/// Returns whether anything changed.
bool observe(record& pod, const job_ad& job, timestamp now);
/// Fails a pod that is not running, if it has waited past its deadline or the queue timeout.
bool expire(record& pod, timestamp now);

enum class disposal : std::uint8_t { keep, fetch, remove, force_out, release };

/// What to do about the job in the queue. `fetched`: a spooled job's journal is here, or cannot be had.
disposal dispose(const record& pod, const job_ad& job, bool deleted, bool fetched, timestamp now);
/// The same for a job of this instance that belongs to no pod.
disposal dispose_stray(const job_ad& job, timestamp now, int grace_period = 600);

}  // namespace interlink::pods
