#pragma once

#include <variant>

#include "daemon/frontends/kubelet/node/lease_marks.hpp"
#include "daemon/frontends/kubelet/pods/failures.hpp"
#include "daemon/frontends/kubelet/status/event_generator.hpp"

namespace interlink::kubelet {

/// Why a status is written.
enum class write_purpose : std::uint8_t {
  sync,
  final_status,  // of a pod without a record
  mark,          // to put this instance on the object before there can be a job
  start_failure,
};

/// Whether the write names the cached resource version, and so fails if that is outdated. Without a record, only
/// the cache says how far the pod has come. It can lack a write of another daemon, or one of ours whose response was
/// lost, and the write would then undo that.
constexpr bool needs_unchanged_object(write_purpose purpose) { return purpose != write_purpose::sync; }

/// What `bound_pod_fsm` takes. Most are the outcome of an action.
namespace pod_event {
/// From the watch, a list or a response.
struct object_changed {
  bound_pod object;
};
/// The pod's turn in the sync queue.
struct sync {
  std::optional<pods::pod_status> status;  // of its record
  bool status_needs_polling = false;       // it can change with no notice from the pod service
  bool yields_to_a_burst = false;          // other pods' starts come before a status that says only that it waits
};
/// The pod's turn in the start queue.
struct start {};
struct object_read {
  result<std::string> uid;  // of the pod that has the name now
};
struct admitted {
  result<strings> pull_secret_errors;
};
struct status_written {
  write_purpose purpose{};
  published_status sent;
  result<published_status> stored;  // what the API server has made of it
};
struct lease_marked {
  result<> outcome;
};
struct record_created {
  result<> outcome;
};
struct object_deleted {
  result<> outcome;
};
/// The pod service has forgotten the deleted pod, whose job has gone.
struct record_forgotten {
  pods::pod_status last;
};
struct retry_due {};
struct config_reloaded {};
/// An exception has ended the start or the sync.
struct start_aborted {
  error cause;
};
struct sync_aborted {};

using any =
    std::variant<object_changed, sync, start, object_read, admitted, status_written, lease_marked, record_created,
                 object_deleted, record_forgotten, retry_due, config_reloaded, start_aborted, sync_aborted>;
}  // namespace pod_event

/// The action of a step that takes time. Its outcome comes back as the event that is named here.
struct pod_call {
  enum class kind : std::uint8_t {
    read_object,    // `object_read`: from the cache if that has the manifest
    admit,          // `admitted`: fetch the dependencies of the object that was read, and plan it
    write_status,   // `status_written`
    mark_in_lease,  // `lease_marked`
    create_record,  // `record_created`: hand the plan to the pod service
    delete_record,  // none: the pod service stops the job
    delete_object,  // `object_deleted`
    pause,          // none: keep the sync worker for a moment, which holds back all pods in an outage
  };
  kind type{};
  write_purpose purpose{};
  published_status status;          // to be written
  std::optional<int> grace_period;  // for `delete_record`
  bool is_in_bulk = false;          // for `admit`: the start is to make no call for this pod alone
};

struct retry_timer {
  duration delay{};
  bool has_jitter = false;
};

/// What one step asks for. The call comes last.
struct pod_actions {
  std::vector<event> events;
  std::string warning;  // for the log
  bool queue_sync = false;
  bool postpone_sync = false;  // queue one when the burst has ended
  bool queue_start = false;
  std::optional<retry_timer> retry;  // replaces an earlier one, and ends in `retry_due`
  std::optional<pod_call> call;
};

/// The rest of the daemon, at the moment of a step.
struct pod_context {
  local_knowledge known;  // but for `is_stopping`, which the state machine works out
  bool record_is_deleted = false;
  bool holds_lease = false;
  bool has_link = false;
  bool takes_updates = false;  // see `jobs::record`
  bool api_is_failing = false;
  bool is_in_a_burst = false;  // its namespace
  const lease_marks* marks = nullptr;
  std::string why_no_record;  // for a pod that had one
  timestamp now = 0;
  replacement_backoff* replacements = nullptr;  // shared by all pods
};

/// A bound pod's way from admission to deletion. Each sync looks at the whole pod, so a missed event is no loss. One
/// sync and one start may be under way at a time, each with one call. No IO.
class bound_pod_fsm {
 public:
  enum class stage : std::uint8_t {
    idle,  // it waits for its start, follows its record, or has ended
    // A start passes through these in order. It goes back to `idle` as soon as the pod should not start any more.
    start_queued,
    reading_object,
    admitting,
    marking,
    creating_record,
    publishing_failure,  // of any of those
    stopping,            // its record has been deleted
    released,            // its object has been deleted
  };

  /// If the pod has a record already, an earlier run of the daemon has emitted its events so far.
  explicit bound_pod_fsm(bool has_record) : skips_next_events_(has_record) {}

  pod_actions step(pod_event::any happened, const pod_context& context);

  [[nodiscard]] const bound_pod& object() const { return object_; }
  /// Whether it needs a sync now and then, since what it waits for comes with no event.
  [[nodiscard]] bool needs_polling() const { return needs_polling_ && !awaits_retry_; }
  /// See `event_generator::take_allowance`.
  bool take_event_allowance(instant now) { return events_.take_allowance(now); }

 private:
  class transition;

  /// A write that the API server did not store as it was sent, which is no reason to repeat it.
  struct altered_write {
    published_status sent;
    published_status stored;
  };

  bound_pod object_;
  event_generator events_;
  std::unique_ptr<pods::pod_status> last_status_;  // from when its record was forgotten
  std::unique_ptr<altered_write> altered_write_;
  duration retry_delay_{};            // the last of a series of failures
  duration refusal_delay_{};          // before its next start, if the last was refused
  timestamp publish_failure_at_ = 0;  // see `replacement_backoff`; 0 until it has failed
  std::optional<int> grace_period_;   // that the pod service has been given
  stage stage_ = stage::idle;
  bool awaits_retry_ = false;
  bool needs_polling_ = false;
  bool skips_next_events_ = false;
  bool has_sent_a_status_ = false;      // the cached object may then lack a write of ours
  bool is_marked_by_this_run_ = false;  // so any job that it has is known
};

}  // namespace interlink::kubelet
