// job_fsm's part for a pod of which a query shows no job.
#include "daemon/jobs/state/job_fsm.hpp"
#include "daemon/jobs/state/progress.hpp"

namespace interlink::jobs {

void job_fsm::on(const event::query_ended& incoming) {
  if (stage_ == stage::unsubmitted) {
    if (deleted_) return emit(action::kind::forget);
    if (auto verdict = expiry(pod_, now_)) fail(std::move(*verdict));
    if (has_result(pod_)) settle();
    return;
  }
  const bool may_have_a_job = stage_ == stage::submitted || stage_ == stage::uncertain;
  const bool shows_none = incoming.complete && incoming.query > stale_through_ && incoming.query != last_seen_;
  if (!may_have_a_job || !shows_none) return;

  if (deleted_) return emit(action::kind::forget);
  if (lookup_ == lookup::pending) return;
  absent_at_ = incoming.query;
  collect(action::kind::read_journal, {});
}

/// The journal has been read since the queue was last seen without a job.
void job_fsm::explain_absence() {
  const bool may_have_a_job = stage_ == stage::submitted || stage_ == stage::uncertain;
  if (!may_have_a_job || last_seen_ > absent_at_) return;
  // Only the history can tell the id of a job that came and went unseen.
  if (has_result(pod_) && stage_ == stage::submitted) return settle();
  if (lookup_ != lookup::missed) {
    lookup_ = lookup::pending;
    return emit(action::kind::look_up);
  }

  lookup_ = lookup::none;
  // A journal proves that there was a job, whatever the history has kept.
  const bool never_had_a_job = stage_ == stage::uncertain && pod_.progress.state.at.attempt == 0 && !has_result(pod_);
  if (never_had_a_job) return submit_again();
  const auto lost = cat("job ", pod_.progress.job, " is neither in HTCondor's queue nor in its history");
  fail(likely_failure_ ? *likely_failure_ : failure{"JobLost", lost, killed_code, now_});
  settle();
}

void job_fsm::on(const event::looked_up& incoming) {
  if (lookup_ != lookup::pending) return;
  lookup_ = lookup::none;
  if (deleted_ || last_seen_ > absent_at_) return;
  if (!incoming.error_message.empty())
    return set_unknown_reason("nobody can tell what became of its job: " + incoming.error_message);
  set_unknown_reason("");

  if (incoming.job) {
    bind_job(*incoming.job);
    return collect(action::kind::read_journal, {incoming.job, false});
  }
  if (incoming.may_yet_appear) {
    is_querying_again_ = false;
    return;
  }
  // A factory may have made the job between the query and now, so it takes another query to be sure.
  if (incoming.had_factories && !std::exchange(is_querying_again_, true)) {
    stale_through_ = incoming.at;
    return request_query(now_);
  }
  lookup_ = lookup::missed;
  collect(action::kind::read_journal, {});
}

}  // namespace interlink::jobs
