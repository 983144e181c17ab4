#pragma once

#include <variant>

#include "daemon/jobs/state/verdict.hpp"

/// The events that job_fsm takes, and the actions that it returns.
namespace interlink::jobs {

/// Orders the calls of the schedd: a query says nothing about a submit that ended after the query began.
using tick = std::uint64_t;

enum class submit_outcome : std::uint8_t {
  submitted,
  over_limit,  // the schedd took none of the batch, since it has as many jobs as it allows
  unreached,   // the call certainly did not get to the queue
  refused,     // it said no to the batch, or died as it was about to say yes
  unknown,     // it was away, the credential was refused, or the call broke off
};

namespace event {

/// The record is on the disk, as it was when `job_fsm::revision` had this value or a later one.
struct flushed {
  std::uint32_t revision = 0;
};
struct flush_failed {
  std::string why;
};
/// The pod is to take another route. This is ignored unless it certainly has no job.
struct rerouted {
  route to;
};
/// Another access point has a job of the pod's, so the record is older than a move. Ignored if the pod has one here.
struct found_elsewhere {
  route at;
};
struct submit_began {};
struct submit_ended {
  submit_outcome outcome = submit_outcome::unknown;
  std::string job;
  std::string error_message;
  std::size_t batch_size = 1;
  tick at = 0;  // when the call ended
};
/// The query that began at `query` shows a job with the pod's UID.
struct job_seen {
  const job_ad* job;
  tick query = 0;
};
/// Every pod gets this after every query. If that was `complete`, a job that it did not show is not in the queue.
struct query_ended {
  tick query = 0;
  bool complete = false;
};
/// The answer to `action::look_up`.
struct looked_up {
  std::optional<job_ad> job;    // from the history
  bool may_yet_appear = false;  // the schedd has still to make a job that it has promised
  bool had_factories = false;   // it may have made one since the last query
  std::string error_message;    // if it could not tell
  tick at = 0;
};
/// The runner has written more. Nothing follows from what is missing.
struct journal_grew {
  std::vector<journal::snapshot> snapshots;  // oldest first
  std::string error_message;
};
/// The answer to `action::read_journal` and `action::fetch_journal`: all that there is, unless there is a
/// `error_message`.
struct journal_collected {
  std::vector<journal::snapshot> snapshots;
  std::string error_message;
};
struct deleted {
  std::optional<int> grace_period;
};
struct amended {
  amendment to;
};
/// The job is not to be matched before that time, in whole seconds.
struct deferred {
  timestamp until = 0;
};

}  // namespace event

using any_event =
    std::variant<event::flushed, event::flush_failed, event::rerouted, event::found_elsewhere, event::submit_began,
                 event::submit_ended, event::job_seen, event::query_ended, event::looked_up, event::journal_grew,
                 event::journal_collected, event::deleted, event::amended, event::deferred>;

/// A request of job_fsm's. To "answer" is to feed it the event of that name.
struct action {
  enum class kind : std::uint8_t {
    publish,        // the pod's status has changed in something that is not stored
    save,           // the record has changed
    flush,          // save it durably, and answer
    submit,         // answer as the call begins, and as it ends
    look_up,        // in the history and among the promised jobs, and answer
    watch_journal,  // there may be more in it: `journal_grew` if so
    read_journal,   // all that is on this host, and answer
    fetch_journal,  // all that the schedd has for `job`, and answer
    shorten_grace,  // tell the runner of `job` the record's `deletion_grace`, before any removal
    resize,         // have `job` request the record's `needs`
    defer,          // keep `job` from being matched before `due`
    remove,         // `job`, as `how` says
    release,        // `job`
    query,          // the queue again, by `due`
    refuse,         // forget the pod, and answer its create with `job_fsm::error_message`
    forget,         // the deleted pod has no job any more
  };

  kind what;
  std::string job;
  removal how = removal::plain;
  timestamp due = 0;
};

using actions = std::vector<action>;

}  // namespace interlink::jobs
