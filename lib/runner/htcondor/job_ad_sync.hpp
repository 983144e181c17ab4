#pragma once

#include "common/io/task_group.hpp"
#include "common/journal/state.hpp"
#include "runner/htcondor/chirp.hpp"

namespace interlink::runner {

/// What the supervisor and the daemon tell each other through the job's ad. Without chirp, all of it does nothing.
class job_ad_sync {
 public:
  /// `starter` may be a closed stream.
  job_ad_sync(const job& self, io::stream starter)
      : job_(&self), has_chirp_(starter.is_open()), starter_(std::move(starter)) {}

  /// Begins to keep a spooled job's ad up to date, and to look for requests to kill the runs that the daemon probes.
  void start(std::function<void(std::size_t container, const journal::kill_request&)> on_kill);
  [[nodiscard]] bool has_chirp() const { return has_chirp_; }
  void publish(const journal::snapshot& state);
  /// The ad says why a job went back to the queue, and keeps the result if the spool loses the journal.
  task<> send_last_state();

  /// A pod that must run only once leaves a mark on its job before its first process starts.
  task<result<>> mark_once();
  /// Any other pod leaves it once its containers have succeeded, if it still has output to deliver.
  task<> mark_as_finished();
  /// Sets `unsaved_attempt_attribute`.
  task<> mark_as_unsaved() const;
  /// For a job that goes back to the queue. If this fails, the next attempt takes the pod for evicted, which is safe.
  [[nodiscard]] task<> remove_mark() const;
  /// The grace period that the pod's delete gave, in seconds, if the daemon has passed one on.
  static task<std::optional<int>> deletion_grace();
  task<> stop_tasks() { return tasks_.cancel_and_join(); }

 private:
  void start_syncing();
  task<> sync();
  task<> poll_kill_requests();

  const job* job_;
  bool has_chirp_;
  io::stream starter_;
  std::function<void(std::size_t, const journal::kill_request&)> on_kill_;
  journal::snapshot state_;
  io::auto_reset_event changed_;
  io::semaphore marking_{1};
  bool marked_ = false;  // `started_attribute` is set, or cannot be
  io::task_group tasks_;
};

}  // namespace interlink::runner
