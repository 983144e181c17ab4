// job_fsm's part for a job that a query shows.
#include <algorithm>

#include "daemon/jobs/state/adoption.hpp"
#include "daemon/jobs/state/job_fsm.hpp"
#include "daemon/jobs/state/progress.hpp"

namespace interlink::jobs {
namespace {

/// The schedd releases a spooled job a second after its submit. If it dies in that second, nothing ever can.
constexpr timestamp spool_release_timeout = 15 * one_second;
/// Past its grace period, a job has this many seconds to leave its machine by itself.
constexpr std::int64_t stopping_margin = 60;
/// condor_tail gets no answer in a job's first eight seconds.
constexpr timestamp tail_timeout = 15 * one_second;
/// For a runner to show that the link has brought it a delete.
constexpr timestamp link_stop_timeout = 3 * one_second;
constexpr timestamp fast_poll_after_stop = 3 * one_second;
constexpr timestamp fast_poll_after_exit = 10 * one_second;

timestamp last_ending_time(const record& pod) {
  timestamp last = 0;
  for (const auto& each : pod.progress.state.containers) last = std::max(last, each.ended ? each.ended->finished : 0);
  return last;
}

}  // namespace

void job_fsm::on(const event::job_seen& incoming) {
  const auto& job = *incoming.job;
  if (!job.copy_of.empty()) {
    if (job.copy_of != pod_.progress.job || stage_ != stage::submitted || deleted_) return;
    observed_.copy = job.id;
    if (job.status == job_status::running) apply_state_attribute(job);
    return;
  }
  // The ad may be older than the outcome of a submit.
  if (stage_ == stage::storing || stage_ == stage::submitting || incoming.query <= stale_through_) return;

  const bool lacks_a_job = stage_ == stage::uncertain || stage_ == stage::unsubmitted;
  const bool will_never_run = job.half_submitted() || job.removed_by_daemon();
  const bool may_be_removed_any_moment = job.id == abandoned_job_ && job.awaits_input();
  if (lacks_a_job && !will_never_run && !may_be_removed_any_moment) bind_job(job);
  if (job.id == pod_.progress.job && is_stuck_spooling(job)) unbind_job(job);
  if (job.id != pod_.progress.job) return remove_unwanted_job(job, incoming.query);

  last_seen_ = incoming.query;
  if (lookup_ != lookup::pending) lookup_ = lookup::none;
  // Kubernetes keeps a deleted pod until its job has gone, which is a moment after its containers.
  const bool has_just_stopped = deleted_ && now_ < last_ending_time(pod_) + fast_poll_after_stop;
  if (has_just_stopped) request_query(now_ + (one_second / 4));
  if (deleted_ && is_in_a_longer_grace_period(job)) return request_query(now_ + link_stop_timeout);
  if (deleted_) return remove(job);
  record_status(job);
  if (has_result(pod_)) return dispose_of(job);
  follow(job);
}

/// The runner is stopping the containers by itself, and HTCondor would not wait for as long.
bool job_fsm::is_in_a_longer_grace_period(const job_ad& job) const {
  const auto& progress = pod_.progress;
  const bool is_stopping = progress.state.interrupted || now_ < deleted_at_ + link_stop_timeout;
  const bool is_the_same_attempt = job.routed || job.attempts == progress.state.at.attempt;
  return now_ < progress.remove_after && job.is_active() && is_the_same_attempt && is_stopping;
}

void job_fsm::bind_job(const job_ad& job) {
  pod_.progress.job = job.id;
  stage_ = stage::submitted;
  error_message_ = {};
  emit(action::kind::save);
}

void job_fsm::unbind_job(const job_ad& job) {
  abandoned_job_ = job.id;
  pod_.progress.job.clear();
  observed_ = {};
  stage_ = stage::uncertain;
  // Otherwise the pod would take the job's removal for its loss, after a crash.
  flush();
}

bool job_fsm::is_stuck_spooling(const job_ad& job) {
  const bool may_be_stuck =
      job.awaits_input() && job.attempts == 0 && pod_.is_spooled() && stage_ == stage::submitted && !deleted_;
  if (!may_be_stuck) spooling_since_ = 0;
  if (may_be_stuck && spooling_since_ == 0) spooling_since_ = now_;
  return may_be_stuck && now_ >= spooling_since_ + spool_release_timeout;
}

void job_fsm::remove_unwanted_job(const job_ad& job, tick query) {
  auto how = next_removal_of_unwanted(job, now_);
  if (!how) return;
  // The schedd may yet release this job, which is then the pod's. So there is no other until a query shows it gone.
  const bool may_become_ours = *how == removal::plain && pod_.progress.job.empty() && stage_ != stage::settled;
  if (may_become_ours) {
    last_seen_ = query;
    abandoned_job_ = job.id;
    how = removal::if_spooling;
    if (!is_flushed()) return;
  }
  actions_->push_back({.what = action::kind::remove, .job = job.id, .how = *how});
}

void job_fsm::record_status(const job_ad& job) {
  const auto& reason = job.status == job_status::held ? job.hold_reason : job.vacate_reason;
  const bool is_as_before = observed_.status == job.status && observed_.reason == reason &&
                            observed_.routed == job.routed && observed_.transferring_input == job.transferring_input;
  if (is_as_before) return;
  const bool executes = job.status == job_status::running && !job.transferring_input;
  observed_ = {.status = job.status,
               .routed = job.routed,
               .transferring_input = job.transferring_input,
               .running_since = executes ? now_ : 0,
               .reason = reason,
               .copy = job.routed ? std::move(observed_.copy) : shared_text()};
  emit(action::kind::publish);
}

void job_fsm::apply_state_attribute(const job_ad& job) {
  auto state = journal::from_attribute(job.state_attribute);
  const auto& known = pod_.progress.state;
  const bool is_current = state && state->at.attempt >= known.at.attempt;
  const bool lacks_something = !is_current || (state->abridged && (state->at > known.at || known.abridged));
  if (lacks_something && job.status == job_status::running) emit(action::kind::watch_journal);
  if (!is_current) return;

  // The result is taken from the fetched journal, so that the logs are complete when it shows. An ending whose messages
  // are left out waits for the tail.
  const bool is_a_mere_position = state->containers.empty() && state->requeued.empty();
  if (state->done || is_a_mere_position) return;
  const bool waits_for_messages = state->abridged && state->at > known.at;
  if (!waits_for_messages) abridged_since_ = 0;
  if (waits_for_messages && abridged_since_ == 0) abridged_since_ = now_;
  if (waits_for_messages && now_ < abridged_since_ + tail_timeout) return;
  // An attempt that has been missed may have had a result.
  const bool skips_an_attempt = state->at.attempt > std::max(known.at.attempt, 1U) && journal::has_begun(known);
  if (skips_an_attempt && pod_.runs_only_once()) return;
  apply_snapshots({std::move(*state)});
}

bool job_fsm::is_behind_the_journal(const job_ad& job) const {
  // The journal can be ahead of a query that was under way when the job started.
  if (!job.is_waiting()) return false;
  const auto& state = pod_.progress.state;
  if (!job.routed) return job.attempts < state.at.attempt;
  // A router does not mirror the attempts.
  const auto started_since = [&job](const journal::container_state& each) { return each.started > job.as_of; };
  return std::ranges::any_of(state.containers, started_since);
}

bool job_fsm::has_left_its_machine(const job_ad& job) const {
  const bool is_stopping = job.on_machine && (job.status == job_status::removed || job.status == job_status::held);
  const bool is_overdue = now_ >= job.entered + ((pod_.spec.job.grace_period + stopping_margin) * one_second);
  return !job.is_active() && (!is_stopping || is_overdue);
}

void job_fsm::follow(const job_ad& job) {
  if (!has_journal(pod_)) {
    judge(job);
    return;
  }
  const bool may_have_state = job.status == job_status::running || job.status == job_status::idle;
  if (pod_.is_spooled() && may_have_state && job.may_have_started()) apply_state_attribute(job);
  // In case the data directory is on a file system that reports no changes.
  if (!pod_.is_spooled() && job.is_active()) emit(action::kind::watch_journal);
  if (has_result(pod_) || is_behind_the_journal(job)) return;

  auto& progress = pod_.progress;
  const bool is_between_attempts = job.is_waiting() && progress.state.at.attempt > 0 && !job.routed;
  if (is_between_attempts && !std::exchange(progress.state.interrupted, true)) emit(action::kind::save);

  auto verdict = verdict_on(pod_, job, now_);
  if (!verdict) {
    if (std::exchange(likely_failure_, nullptr)) set_unknown_reason("");
    return tend_live_job(job);
  }
  if (!job.may_have_started()) {
    fail(std::move(*verdict));
    return dispose_of(job);
  }
  // The journal may have the pod's own result.
  likely_failure_ = std::make_unique<failure>(std::move(*verdict));
  const auto how = pod_.is_spooled() ? action::kind::fetch_journal : action::kind::read_journal;
  if (has_left_its_machine(job)) collect(how, {job, true});
  if (!has_left_its_machine(job)) request_query(now_ + one_second);
}

/// The ad gives no cause to end the pod.
void job_fsm::tend_live_job(const job_ad& job) {
  auto& progress = pod_.progress;
  if (progress.amended) follow_needs(job);
  if (pod_.spec.gang) follow_deferral(job);
  if (held_for_memory(job)) {
    if (progress.memory_kill.empty()) emit(action::kind::save);
    progress.memory_kill = "OOMKilled: HTCondor put the job on hold: " + job.hold_reason;
  }
  const bool is_ours_to_release = held_for_memory(job) || should_fetch_input_again(pod_, job);
  if (is_ours_to_release && now_ >= release_time(job) && !job.on_machine) emit(action::kind::release, job.id);
  // Only the queue tells when HTCondor has uploaded the output, and most of that is small.
  const bool has_just_ended = awaits_delivery(pod_) && now_ < last_ending_time(pod_) + fast_poll_after_exit;
  if (has_just_ended) request_query(now_ + one_second);
}

/// All of the journal that can be had has been taken in.
void job_fsm::judge(const job_ad& job) {
  if (!has_journal(pod_) && !has_result(pod_)) {
    const auto before = std::exchange(pod_.progress.state, snapshot_from_ad(job, now_));
    if (before != pod_.progress.state) emit(action::kind::save);
  }
  // Where the journal is lost, the job's ad may still have the result.
  auto final_state = journal::from_attribute(job.state_attribute);
  if (final_state && final_state->done && !final_state->containers.empty()) apply_snapshots({std::move(*final_state)});
  if (has_succeeded_unreported(job)) {
    apply_success_from_ad(pod_, job, now_);
    emit(action::kind::save);
  }
  const bool was_left_to_htcondor = pod_.progress.state.output == journal::delivery::left_to_htcondor;
  if (awaits_delivery(pod_) && was_left_to_htcondor && job.has_completed && job.exit_code == 0) {
    pod_.progress.delivered = true;
    emit(action::kind::save);
  }
  if (has_result(pod_) || is_behind_the_journal(job)) return;
  if (auto verdict = verdict_on(pod_, job, now_)) fail(std::move(*verdict));
}

/// Whether the runner's exit code has to stand in for the end of a journal that broke off.
bool job_fsm::has_succeeded_unreported(const job_ad& job) const {
  const auto& state = pod_.progress.state;
  if (!journal_may_be_a_copy() || state.done || has_result(pod_)) return false;
  // A site's wrapper that never starts the runner may exit with 0 too.
  const bool is_the_runners_code = (state.at.attempt > 0 || job.marked) && !pod_.spec.in_mesh;
  return is_the_runners_code && job.has_completed && job.exit_code == 0;
}

void job_fsm::dispose_of(const job_ad& job) {
  // An adopted job's output is for its owner to fetch.
  if (!manages_job(pod_) && job.status == job_status::completed) return;
  if (pod_.is_spooled() && !journal_is_whole_ && job.may_have_started()) {
    if (has_left_its_machine(job)) collect(action::kind::fetch_journal, {job, true});
    return;
  }
  // A job that is ending by itself is left to, so that HTCondor's history shows it as completed.
  const bool is_the_same_attempt = job.routed || job.attempts == pod_.progress.state.at.attempt;
  const bool is_finishing = !pod_.progress.failed && job.is_active() && is_the_same_attempt;
  const bool is_left_in_queue = pod_.is_spooled() || pod_.spec.job.stages_out();
  const bool leaves_by_itself = job.status == job_status::completed && !is_left_in_queue;
  if (is_finishing || leaves_by_itself) return;

  // The job is the evidence for the result, until that is on the disk.
  flush_result();
  if (is_flushed()) remove(job);
}

void job_fsm::remove(const job_ad& job) {
  // The runner knows only the grace period that the pod had at its create.
  if (pod_.progress.deletion_grace && job.is_active()) emit(action::kind::shorten_grace, running_job());
  const auto timeout_seconds = pod_.spec.job.grace_period + stopping_margin;
  if (const auto how = next_removal(job, timeout_seconds, now_))
    actions_->push_back({.what = action::kind::remove, .job = job.id, .how = *how});
}

}  // namespace interlink::jobs
