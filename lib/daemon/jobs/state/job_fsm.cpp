#include "daemon/jobs/state/job_fsm.hpp"

#include "daemon/jobs/state/progress.hpp"

namespace interlink::jobs {
namespace {

/// One refusal could be a schedd that died in the middle of the submit.
constexpr int refusals_to_confirm = 2;

}  // namespace

job_fsm job_fsm::created(pod_spec spec) { return job_fsm({.spec = std::move(spec)}, stage::storing); }

job_fsm job_fsm::loaded(record pod, bool deleted) {
  auto at = pod.progress.job.empty() ? stage::uncertain : stage::submitted;
  // A deleted pod is forgotten after one more query.
  if (pod.progress.settled && !deleted) at = stage::settled;
  job_fsm self(std::move(pod), at);
  self.accepted_ = true;
  self.is_from_disk_ = true;
  self.deleted_ = deleted;
  const auto& progress = self.pod_.progress;
  self.stopping_for_deletion_ = deleted && (progress.stops_for_deletion || !progress.state.interrupted);
  return self;
}

actions job_fsm::step(const any_event& incoming, timestamp now) {
  actions requested;
  now_ = now;
  actions_ = &requested;
  std::visit([this](const auto& each) { on(each); }, incoming);
  actions_ = nullptr;
  return requested;
}

bool job_fsm::wants_a_job() const { return stage_ == stage::unsubmitted && !deleted_ && !has_result(pod_); }

bool job_fsm::is_trying_spooling() const {
  return stage_ == stage::submitting && refusals_ >= refusals_to_confirm && !pod_.spec.spooled;
}

void job_fsm::emit(action::kind what, std::string job) { actions_->push_back({.what = what, .job = std::move(job)}); }

void job_fsm::request_query(timestamp due) { actions_->push_back({.what = action::kind::query, .due = due}); }

void job_fsm::set_unknown_reason(std::string_view why) {
  if (unknown_reason_ == why) return;
  unknown_reason_ = why;
  emit(action::kind::publish);
}

void job_fsm::flush() {
  ++revision_;
  emit(action::kind::flush);
}

void job_fsm::flush_result() {
  if (!std::exchange(has_flushed_result_, true)) flush();
}

void job_fsm::on(const event::flushed& incoming) {
  flushed_revision_ = std::max(flushed_revision_, incoming.revision);
  if (!is_flushed()) return;
  set_unknown_reason("");
  if (stage_ == stage::storing) {
    stage_ = stage::unsubmitted;
    emit(deleted_ ? action::kind::forget : action::kind::submit);
  } else if (stage_ != stage::settled) {
    request_query(now_);
  }
}

void job_fsm::on(const event::flush_failed& incoming) {
  set_unknown_reason("its record cannot be stored: " + incoming.why);
}

void job_fsm::on(const event::rerouted& incoming) {
  if (!wants_a_job() || incoming.to == pod_.current_route()) return;
  if (incoming.to.access_point != pod_.access_point()) {
    error_message_ = {};
    over_the_limit_ = false;
    refusals_ = 0;
    batch_limit_ = UINT16_MAX;
  }
  // After a crash, the job must be looked for where it may be.
  pod_.progress.rerouted = incoming.to;
  stage_ = stage::storing;
  flush();
}

void job_fsm::on(const event::found_elsewhere& incoming) {
  const bool lacks_a_job = stage_ == stage::uncertain || stage_ == stage::unsubmitted;
  if (!lacks_a_job) return;
  pod_.progress.rerouted = incoming.at;
  stage_ = stage::uncertain;
  // What the former access point has said, or has yet to answer, proves nothing any more.
  lookup_ = lookup::none;
  pending_verdict_.reset();
  absent_at_ = 0;
  stale_through_ = 0;
  emit(action::kind::save);
}

void job_fsm::on(const event::submit_began& /*incoming*/) { stage_ = stage::submitting; }

void job_fsm::on(const event::submit_ended& incoming) {
  stale_through_ = incoming.at;
  lookup_ = lookup::none;
  is_querying_again_ = false;
  spooling_since_ = 0;
  over_the_limit_ = incoming.outcome == submit_outcome::over_limit && incoming.batch_size == 1;
  if (deleted_) request_query(now_);
  if (incoming.outcome == submit_outcome::submitted) {
    stage_ = stage::submitted;
    pod_.progress.job = incoming.job;
    error_message_ = {};
    refusals_ = 0;
    emit(action::kind::save);
    return;
  }

  const bool is_refused = incoming.outcome == submit_outcome::refused;
  const bool is_over_limit = incoming.outcome == submit_outcome::over_limit;
  // The second way is tried only because the first was refused, and the first refusal says why.
  const bool is_the_fallback = is_refused && refusals_ >= refusals_to_confirm;
  if (!is_the_fallback) error_message_ = incoming.error_message;
  if (is_refused || is_over_limit) batch_limit_ = static_cast<std::uint16_t>((incoming.batch_size + 1) / 2);
  refusals_ = is_refused && incoming.batch_size == 1 ? refusals_ + 1 : 0;
  const bool made_no_job = is_over_limit || incoming.outcome == submit_outcome::unreached;
  stage_ = made_no_job ? stage::unsubmitted : stage::uncertain;
  emit(action::kind::publish);
  if (made_no_job) emit(action::kind::submit);
  if (!is_over_limit) request_query(now_);
}

void job_fsm::submit_again() {
  stage_ = stage::unsubmitted;
  if (refusals_ < refusals_to_confirm) return emit(action::kind::submit);
  // Some sites forbid streaming, each with its own message.
  auto spooled_route = pod_.current_route();
  if (!std::exchange(spooled_route.spooled, true)) return on(event::rerouted{spooled_route});

  error_message_ = cat("HTCondor refused the job: ", error_message_);
  if (!accepted_) return emit(action::kind::refuse);
  fail({"JobRefused", error_message_, never_started_code, now_});
  settle();
}

void job_fsm::on(const event::deleted& incoming) {
  const bool is_first = !std::exchange(deleted_, true);
  if (is_first) {
    stopping_for_deletion_ = !pod_.progress.state.interrupted;
    // It is saved with the snapshot that shows the interruption.
    pod_.progress.stops_for_deletion = stopping_for_deletion_;
    deleted_at_ = now_;
  }
  emit(action::kind::publish);
  const bool has_no_job = stage_ == stage::unsubmitted || stage_ == stage::settled;
  if (has_no_job) return emit(action::kind::forget);

  auto& grace = pod_.progress.deletion_grace;
  if (incoming.grace_period && *incoming.grace_period < grace.value_or(pod_.spec.job.grace_period)) {
    grace = incoming.grace_period;
    emit(action::kind::save);
  }
  auto& remove_after = pod_.progress.remove_after;
  const auto extra_seconds = std::int64_t{incoming.grace_period.value_or(0)} - pod_.spec.job.grace_period;
  const auto wanted = now_ + (extra_seconds * one_second);
  const bool lengthens = is_first && extra_seconds > 0 && stopping_for_deletion_ && pod_.progress.state.updates;
  const bool shortens_again = incoming.grace_period && remove_after != 0 && wanted < remove_after;
  if (lengthens || shortens_again) {
    remove_after = wanted;
    emit(action::kind::save);
  }
  request_query(now_);
}

void job_fsm::apply_snapshots(const std::vector<journal::snapshot>& snapshots) {
  // A recovered pod's runner reports on containers of which the record knows nothing.
  if (!has_journal(pod_)) return;
  if (jobs::apply_snapshots(pod_, snapshots, now_)) emit(action::kind::save);
}

void job_fsm::on(const event::journal_grew& incoming) {
  if (stage_ == stage::settled) return;
  set_unknown_reason(incoming.error_message.empty() ? "" : "its journal cannot be read: " + incoming.error_message);
  const auto before = pod_.progress.state.at;
  apply_snapshots(incoming.snapshots);
  const auto& state = pod_.progress.state;
  // Only the queue can tell why the job was stopped. A job that is done may wait there for the daemon.
  const bool waits_when_done = pod_.is_spooled() || pod_.spec.job.stages_out();
  const bool is_leaving_its_machine = state.interrupted || (state.done && waits_when_done);
  if (state.at != before && is_leaving_its_machine) request_query(now_);
}

void job_fsm::collect(action::kind how, pending_verdict about) {
  if (pending_verdict_) return;
  pending_verdict_ = std::make_unique<pending_verdict>(std::move(about));
  emit(how, pod_.progress.job);
}

void job_fsm::on(const event::journal_collected& incoming) {
  const auto about = std::move(pending_verdict_);
  if (!about || deleted_ || stage_ == stage::settled) return;
  apply_snapshots(incoming.snapshots);
  if (!incoming.error_message.empty())
    return set_unknown_reason("its journal cannot be had: " + incoming.error_message);
  set_unknown_reason("");
  if (!about->job) return explain_absence();
  const bool job_has_moved_on = about->in_queue && observed_.status != about->job->status;
  if (job_has_moved_on) return request_query(now_);
  judge(*about->job);
  if (!has_result(pod_)) return;
  if (!about->in_queue) return settle();
  journal_is_whole_ = true;
  emit(action::kind::publish);
  dispose_of(*about->job);
}

void job_fsm::fail(failure why) {
  fail_pod(pod_, std::move(why));
  emit(action::kind::save);
}

void job_fsm::settle() {
  stage_ = stage::settled;
  pod_.progress.settled = true;
  likely_failure_.reset();
  flush_result();
  emit(action::kind::save);
}

}  // namespace interlink::jobs
