#include "daemon/jobs/state/job_fsm.hpp"

#include "daemon/jobs/state/progress.hpp"

namespace interlink::jobs {
namespace {

/// One refusal could be a schedd that died in the middle of the submit.
constexpr int refusals_to_believe = 2;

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
  self.stopping_for_deletion_ = deleted && !self.pod_.progress.state.interrupted;
  return self;
}

actions job_fsm::step(const any_event& happened, timestamp now) {
  actions asked;
  now_ = now;
  asked_ = &asked;
  std::visit([this](const auto& each) { on(each); }, happened);
  asked_ = nullptr;
  return asked;
}

bool job_fsm::wants_a_job() const { return stage_ == stage::unsubmitted && !deleted_ && !has_result(pod_); }

bool job_fsm::is_trying_spooling() const {
  return stage_ == stage::submitting && refusals_ >= refusals_to_believe && !pod_.spec.spooled;
}

void job_fsm::ask(action::kind what, std::string job) { asked_->push_back({.what = what, .job = std::move(job)}); }

void job_fsm::ask_for_query(timestamp due) { asked_->push_back({.what = action::kind::query, .due = due}); }

void job_fsm::set_unknown_reason(std::string_view why) {
  if (unknown_reason_ == why) return;
  unknown_reason_ = why;
  ask(action::kind::show);
}

void job_fsm::flush() {
  ++revision_;
  ask(action::kind::flush);
}

void job_fsm::flush_result() {
  if (!std::exchange(has_flushed_result_, true)) flush();
}

void job_fsm::on(const event::flushed& happened) {
  flushed_revision_ = std::max(flushed_revision_, happened.revision);
  if (!is_flushed()) return;
  set_unknown_reason("");
  if (stage_ == stage::storing) {
    stage_ = stage::unsubmitted;
    ask(deleted_ ? action::kind::forget : action::kind::submit);
  } else if (stage_ != stage::settled) {
    ask_for_query(now_);
  }
}

void job_fsm::on(const event::flush_failed& happened) {
  set_unknown_reason("its record cannot be stored: " + happened.why);
}

void job_fsm::on(const event::rerouted& happened) {
  if (!wants_a_job() || happened.to == pod_.current_route()) return;
  if (happened.to.access_point != pod_.access_point()) {
    error_message_ = {};
    over_the_limit_ = false;
    refusals_ = 0;
    batch_limit_ = UINT16_MAX;
  }
  // After a crash, the job must be looked for where it may be.
  pod_.progress.rerouted = happened.to;
  stage_ = stage::storing;
  flush();
}

void job_fsm::on(const event::found_elsewhere& happened) {
  const bool lacks_a_job = stage_ == stage::uncertain || stage_ == stage::unsubmitted;
  if (!lacks_a_job) return;
  pod_.progress.rerouted = happened.at;
  stage_ = stage::uncertain;
  // What the former access point has said, or has yet to answer, proves nothing any more.
  lookup_ = lookup::none;
  inquiry_.reset();
  absent_at_ = 0;
  blind_until_ = 0;
  ask(action::kind::save);
}

void job_fsm::on(const event::submit_began& /*happened*/) { stage_ = stage::submitting; }

void job_fsm::on(const event::submit_ended& happened) {
  blind_until_ = happened.at;
  lookup_ = lookup::none;
  is_looking_again_ = false;
  spooling_since_ = 0;
  over_the_limit_ = happened.outcome == submit_outcome::over_limit && happened.batch_size == 1;
  if (deleted_) ask_for_query(now_);
  if (happened.outcome == submit_outcome::submitted) {
    stage_ = stage::submitted;
    pod_.progress.job = happened.job;
    error_message_ = {};
    refusals_ = 0;
    ask(action::kind::save);
    return;
  }

  const bool is_refused = happened.outcome == submit_outcome::refused;
  const bool is_over_limit = happened.outcome == submit_outcome::over_limit;
  // The second way is tried only because the first was refused, and the first refusal says why.
  const bool is_the_fallback = is_refused && refusals_ >= refusals_to_believe;
  if (!is_the_fallback) error_message_ = happened.error_message;
  if (is_refused || is_over_limit) batch_limit_ = static_cast<std::uint16_t>((happened.batch_size + 1) / 2);
  refusals_ = is_refused && happened.batch_size == 1 ? refusals_ + 1 : 0;
  const bool made_no_job = is_over_limit || happened.outcome == submit_outcome::unreached;
  stage_ = made_no_job ? stage::unsubmitted : stage::uncertain;
  ask(action::kind::show);
  if (made_no_job) ask(action::kind::submit);
  if (!is_over_limit) ask_for_query(now_);
}

void job_fsm::submit_again() {
  stage_ = stage::unsubmitted;
  if (refusals_ < refusals_to_believe) return ask(action::kind::submit);
  // Some sites forbid streaming, in words of their own.
  auto other_way = pod_.current_route();
  if (!std::exchange(other_way.spooled, true)) return on(event::rerouted{other_way});

  error_message_ = cat("HTCondor refused the job: ", error_message_);
  if (!accepted_) return ask(action::kind::refuse);
  fail({"JobRefused", error_message_, never_started_code, now_});
  settle();
}

void job_fsm::on(const event::deleted& happened) {
  if (!deleted_) stopping_for_deletion_ = !pod_.progress.state.interrupted;
  deleted_ = true;
  ask(action::kind::show);
  const bool has_no_job = stage_ == stage::unsubmitted || stage_ == stage::settled;
  if (has_no_job) return ask(action::kind::forget);

  auto& grace = pod_.progress.deletion_grace;
  if (happened.grace_period && *happened.grace_period < grace.value_or(pod_.spec.job.grace_period)) {
    grace = happened.grace_period;
    ask(action::kind::save);
  }
  ask_for_query(now_);
}

void job_fsm::take_snapshots(const std::vector<journal::snapshot>& snapshots) {
  // A recovered pod's runner reports on containers of which the record knows nothing.
  if (pod_.adopted()) return;
  if (jobs::take_snapshots(pod_, snapshots, now_)) ask(action::kind::save);
}

void job_fsm::on(const event::journal_grew& happened) {
  if (stage_ == stage::settled) return;
  set_unknown_reason(happened.error_message.empty() ? "" : "its journal cannot be read: " + happened.error_message);
  const auto before = pod_.progress.state.at;
  take_snapshots(happened.snapshots);
  const auto& state = pod_.progress.state;
  // Only the queue can tell why the job was stopped. A job that is done may wait there for the daemon.
  const bool waits_when_done = pod_.is_spooled() || pod_.spec.job.stages_out();
  const bool is_leaving_its_machine = state.interrupted || (state.done && waits_when_done);
  if (state.at != before && is_leaving_its_machine) ask_for_query(now_);
}

void job_fsm::collect(action::kind how, inquiry about) {
  if (inquiry_) return;
  inquiry_ = std::make_unique<inquiry>(std::move(about));
  ask(how, pod_.progress.job);
}

void job_fsm::on(const event::journal_collected& happened) {
  const auto about = std::move(inquiry_);
  if (!about || deleted_ || stage_ == stage::settled) return;
  take_snapshots(happened.snapshots);
  if (!happened.error_message.empty())
    return set_unknown_reason("its journal cannot be had: " + happened.error_message);
  set_unknown_reason("");
  if (!about->job) return explain_absence();
  const bool job_has_moved_on = about->in_queue && observed_.status != about->job->status;
  if (job_has_moved_on) return ask_for_query(now_);
  judge(*about->job);
  if (!has_result(pod_)) return;
  if (!about->in_queue) return settle();
  journal_is_whole_ = true;
  ask(action::kind::show);
  let_go(*about->job);
}

void job_fsm::fail(failure why) {
  fail_pod(pod_, std::move(why));
  ask(action::kind::save);
}

void job_fsm::settle() {
  stage_ = stage::settled;
  pod_.progress.settled = true;
  likely_failure_.reset();
  flush_result();
  ask(action::kind::save);
}

}  // namespace interlink::jobs
