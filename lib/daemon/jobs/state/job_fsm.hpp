#pragma once

#include <memory>

#include "daemon/jobs/state/adoption.hpp"
#include "daemon/jobs/state/events.hpp"

/// Gives a pod exactly one job, follows that to the pod's result, and leaves no job behind. Every submit, removal,
/// fetch and verdict is decided here. It does no IO and reads no clock; docs/design/job-tracking.md has the diagram.
///
/// Each query, search or read gives yes, no or could not tell. Only the first two may remove a job, submit a second one
/// or end a pod. The third waits for the next query, and is kept in `unknown_reason`.
namespace interlink::jobs {

enum class stage : std::uint8_t {
  storing,      // its record, or its new route, is on the way to the disk
  unsubmitted,  // it certainly has no job
  submitting,
  uncertain,  // a submit failed, or the daemon died: only the queue, the history and the journal can tell
  submitted,
  settled,  // it has its result, and its job has left the queue
};

/// The planner keeps both within 32 bits.
inline job_size size_of(const plan::resources& needs) {
  return {static_cast<std::int32_t>(needs.cpus), static_cast<std::int32_t>(needs.memory_mib)};
}

/// What the last query said of the pod's job.
struct observed_job {
  job_status status = job_status::unknown;
  bool routed = false;
  bool transferring_input = false;
  timestamp running_since = 0;  // by the daemon's clock
  shared_text reason;           // for its hold, or else for the end of its last attempt
  shared_text copy;             // the routed copy that runs, if it is in the same queue
};

/// One pod's state machine. The caller feeds it events and carries out the actions that `step` returns.
class job_fsm {
 public:
  /// A pod whose record is being written. `event::flushed` must follow.
  static job_fsm created(pod_spec spec);
  /// A pod from the disk.
  static job_fsm loaded(record pod, bool deleted);

  actions step(const any_event& incoming, timestamp now);

  /// A create has been answered with 200, so a refusal must now show in the pod's status.
  void accept() { accepted_ = true; }
  /// For the verdicts of the probes that the daemon runs.
  journal::probe_results& probes_of(std::uint32_t container) {
    return pod_.progress.state.containers.at(container).probes;
  }

  [[nodiscard]] const record& pod() const { return pod_; }
  [[nodiscard]] stage at() const { return stage_; }
  [[nodiscard]] const observed_job& observed() const { return observed_; }
  /// Rises with each `action::flush`.
  [[nodiscard]] std::uint32_t revision() const { return revision_; }
  /// Whether its record was loaded, and so may be older than its job.
  [[nodiscard]] bool is_from_disk() const { return is_from_disk_; }
  [[nodiscard]] bool is_deleted() const { return deleted_; }
  /// Whether it is the pod's deletion that interrupts its containers, and not an earlier eviction.
  [[nodiscard]] bool is_stopping_for_deletion() const { return stopping_for_deletion_; }
  [[nodiscard]] bool wants_a_job() const;
  /// HTCondor streams into the file that it has opened. If a copy of the data directory has taken the original's place
  /// between two runs of the daemon, the copy's journal breaks off.
  [[nodiscard]] bool journal_may_be_a_copy() const { return is_from_disk_ && !pod_.is_spooled() && has_journal(pod_); }
  /// The largest batch that the pod may be submitted in. Halving finds the pod that sinks a batch.
  [[nodiscard]] std::size_t batch_limit() const { return batch_limit_; }
  /// The schedd has turned it away alone, for having as many jobs as it allows.
  [[nodiscard]] bool is_over_the_limit() const { return over_the_limit_; }
  /// It has been refused as a streamed job, and is now offered as a spooled one.
  [[nodiscard]] bool is_trying_spooling() const;
  /// The job that has the pod's runner: its own, or a routed copy of that.
  [[nodiscard]] const std::string& running_job() const {
    return observed_.copy.empty() ? pod_.progress.job : observed_.copy.str();
  }
  /// Whether its job is known to request what the pod needs now.
  [[nodiscard]] bool requests_its_needs() const { return requested_size() == size_of(pod_.needs()); }
  /// The time before which its job is known not to be matched.
  [[nodiscard]] timestamp not_before() const { return not_before_; }
  /// Why its last submit failed.
  [[nodiscard]] const std::string& error_message() const { return error_message_; }
  /// What could not be told, and holds the pod up.
  [[nodiscard]] const std::string& unknown_reason() const { return unknown_reason_; }
  /// Whether the runner will add nothing to the journal that is on this host.
  [[nodiscard]] bool has_whole_journal() const { return journal_is_whole_ || stage_ == stage::settled; }

 private:
  /// The state of the search of the history for its job.
  enum class lookup : std::uint8_t { none, pending, missed };

  /// What is to be judged when the journal has been collected.
  struct pending_verdict {
    std::optional<job_ad> job;  // nothing: the queue has no job
    bool in_queue = false;
  };

  explicit job_fsm(record pod, stage at) : pod_(std::move(pod)), stage_(at) {}

  // Getting a job, in job_fsm.cpp.
  void on(const event::flushed& incoming);
  void on(const event::flush_failed& incoming);
  void on(const event::rerouted& incoming);
  void on(const event::found_elsewhere& incoming);
  void on(const event::submit_began& incoming);
  void on(const event::submit_ended& incoming);
  void on(const event::deleted& incoming);
  void on(const event::journal_grew& incoming);
  void on(const event::journal_collected& incoming);
  void emit(action::kind what, std::string job = {});
  void request_query(timestamp due);
  void flush();
  void flush_result();
  [[nodiscard]] bool is_flushed() const { return flushed_revision_ == revision_; }
  void set_unknown_reason(std::string_view why);
  void apply_snapshots(const std::vector<journal::snapshot>& snapshots);
  void collect(action::kind how, pending_verdict about);
  void submit_again();
  void fail(failure why);
  void settle();

  // A job in the queue, in queued_job.cpp.
  void on(const event::job_seen& incoming);
  void bind_job(const job_ad& job);
  void unbind_job(const job_ad& job);
  [[nodiscard]] bool is_stuck_spooling(const job_ad& job);
  void remove_unwanted_job(const job_ad& job, tick query);
  void record_status(const job_ad& job);
  void apply_state_attribute(const job_ad& job);
  [[nodiscard]] bool is_behind_the_journal(const job_ad& job) const;
  [[nodiscard]] bool has_left_its_machine(const job_ad& job) const;
  void follow(const job_ad& job);
  void tend_live_job(const job_ad& job);
  [[nodiscard]] bool is_in_a_longer_grace_period(const job_ad& job) const;
  void judge(const job_ad& job);
  [[nodiscard]] bool has_succeeded_unreported(const job_ad& job) const;
  void dispose_of(const job_ad& job);
  void remove(const job_ad& job);

  // Edits of its ad, in job_edits.cpp.
  void on(const event::amended& incoming);
  void on(const event::deferred& incoming);
  [[nodiscard]] job_size requested_size() const { return resized_to_.value_or(size_of(pod_.spec.job.needs)); }
  void follow_deferral(const job_ad& job);
  void follow_needs(const job_ad& job);

  // No job in the queue, in missing_job.cpp.
  void on(const event::query_ended& incoming);
  void on(const event::looked_up& incoming);
  void explain_absence();

  record pod_;
  stage stage_;
  observed_job observed_;
  bool accepted_ = false;  // its create has been answered
  bool is_from_disk_ = false;
  bool deleted_ = false;
  bool stopping_for_deletion_ = false;
  bool over_the_limit_ = false;
  bool journal_is_whole_ = false;
  bool has_flushed_result_ = false;  // or has asked for that
  std::uint32_t revision_ = 0;
  std::uint32_t flushed_revision_ = 0;  // the latest that is known to be on the disk
  lookup lookup_ = lookup::none;
  bool is_querying_again_ = false;  // a second query rules out a job that a factory has just made
  std::uint8_t refusals_ = 0;       // in a row, of submits with this pod alone
  std::uint16_t batch_limit_ = UINT16_MAX;
  tick stale_through_ = 0;        // a query that began by then tells nothing
  tick last_seen_ = 0;            // the last query that showed a job that is, or may become, the pod's
  tick absent_at_ = 0;            // the last that showed none
  timestamp spooling_since_ = 0;  // 0 unless its job is on the spooling hold
  timestamp abridged_since_ =
      0;                       // since when the state attribute has been ahead of what is known, without its messages
  shared_text abandoned_job_;  // its removal has been asked for, on condition that it is still spooling
  std::optional<job_size> resized_to_;  // as the last query showed it
  timestamp deleted_at_ = 0;            // 0 if that was before the daemon's start
  timestamp deferred_until_ = 0;        // as it should be
  timestamp not_before_ = 0;            // as the last query showed it
  shared_text error_message_;
  shared_text unknown_reason_;
  std::unique_ptr<pending_verdict> pending_verdict_;
  std::unique_ptr<failure> likely_failure_;  // stands if the job then leaves without a trace

  // For the length of a step.
  timestamp now_ = 0;
  actions* actions_ = nullptr;
};

}  // namespace interlink::jobs
