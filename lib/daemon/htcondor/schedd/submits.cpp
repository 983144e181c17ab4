// The driver's part that gives pods their jobs. Those that wait share a condor_submit, when `submit_schedule` says so.
#include <algorithm>

#include "common/util/log.hpp"
#include "daemon/htcondor/schedd/commands.hpp"
#include "daemon/htcondor/schedd/driver.hpp"

namespace interlink::schedd {
namespace {

using jobs::submit_outcome;

/// A submit that fails for no fault of its pods is not repeated as fast as the queue can be read.
constexpr duration pause_after_an_outage = 2s;
constexpr duration avoidance_period = 10s;

/// So many pods of other shapes are passed over in search of more for a batch.
constexpr std::size_t max_passed_over = 4096;

/// condor_submit gives a job a further attribute for having URLs, and another for staging out. A job that lacks one
/// inherits it from its cluster's first, so the first must have the fewest.
int further_attributes(const submission& pod) {
  if (pod.job.stages_out()) return 2;
  return pod.job.inputs.str().contains("://") ? 1 : 0;
}

/// An exception counts as a refusal, so that halving the batch finds the pod that causes it.
task<submit_result> submit_batch(connection* schedd, std::vector<submission> pods, bool spooled) {
  try {
    co_return co_await schedd->submit(std::move(pods), spooled);
  } catch (...) {
    if (io::is_cancellation(std::current_exception())) throw;
    io::report_exception("a submit", std::current_exception());
  }
  co_return submit_result{.outcome = submit_outcome::refused, .error_message = "internal error"};
}

}  // namespace

void driver::submit(std::string uid) {
  const auto& pod = pods_->find(uid)->pod();
  const auto& job = pod.spec.job;
  const auto place = std::ranges::upper_bound(to_submit_, job.priority, std::greater(), &queued_pod::priority);
  to_submit_.insert(place, {std::move(uid), pod.is_spooled(), shape_of(job, pod.is_spooled()), job.priority});
  schedule_.pod_came(to_submit_.size() == 1, steady_now());
  if (!contact_.reachable) query_by(steady_now());
  backlog_changed_.notify();
}

bool driver::may_submit() const {
  // A pod that has not been offered to a silent schedd can still go to another.
  const bool must_be_checked_first = !name_.empty() && contact_.checked == 0;
  return contact_.reachable && !must_be_checked_first && !stopping_;
}

driver::batch driver::pop_submit_batch() {
  batch taken;
  shared_text shape;
  std::size_t limit = 0;
  std::size_t room = 1;
  std::vector<queued_pod> passed_over;
  while (!to_submit_.empty() && taken.pods.size() < room && passed_over.size() < max_passed_over) {
    auto next = std::move(to_submit_.front());
    to_submit_.pop_front();
    const auto* self = pods_->find(next.uid);
    const bool is_still_wanted =
        self != nullptr && self->wants_a_job() && self->pod().current_route() == jobs::route{name_, next.spooled};
    if (!is_still_wanted || !pods_->may_change_job_of(self->pod())) continue;

    if (taken.pods.empty()) {
      taken.spooled = next.spooled;
      shape = next.shape;
      limit = self->batch_limit();
      room = std::min(limit, schedd_->max_batch_size(taken.spooled));
    }
    if (next.shape != shape || next.spooled != taken.spooled || self->batch_limit() != limit) {
      passed_over.push_back(std::move(next));
      continue;
    }
    const auto& spec = self->pod().spec;
    taken.pods.push_back({next.uid, spec.name, spec.namespace_name, spec.job});
    pods_->dispatch(next.uid, jobs::event::submit_began{});
  }
  to_submit_.insert(to_submit_.begin(), std::move_iterator(passed_over.begin()), std::move_iterator(passed_over.end()));
  std::ranges::stable_sort(taken.pods, {}, further_attributes);
  return taken;
}

void driver::query_after_submit(bool spooled) {
  // A short job can come and go between two polls, and leave a claim that nothing would show to be ours.
  if (!claims_.knows_submitter()) query_by(steady_now());
  if (!spooled || release_due_) return;
  release_due_ = early_.after_spooling(steady_now());
  if (release_due_) query_by(*release_due_);
}

instant driver::next_submit(instant now) const {
  if (to_submit_.empty() || !may_submit()) return instant::max();
  const bool spooled = to_submit_.front().spooled;
  const submit_schedule::backlog waiting{.pods = to_submit_.size(),
                                         .is_growing = pods_->is_storing(),
                                         .spooled = spooled,
                                         .max_batch_size = schedd_->max_batch_size(spooled)};
  return schedule_.next_call(waiting, now);
}

task<> driver::run_submits() {
  while (!stopping_) {
    const auto now = steady_now();
    const auto due = next_submit(now);
    if (due > now) {
      co_await backlog_changed_.wait_until(due);
      continue;
    }
    auto next = pop_submit_batch();
    if (next.pods.empty()) continue;
    const submit_schedule::call began{now, next.pods.size(), next.spooled};
    schedule_.begin(began);
    tasks_->spawn("a submit", submit_together(std::move(next.pods), began));
  }
}

task<> driver::submit_together(std::vector<submission> pods, submit_schedule::call began) {
  strings uids;
  for (const auto& pod : pods) uids.push_back(pod.uid);
  const auto answer = co_await submit_batch(schedd_.get(), std::move(pods), began.spooled);
  end_submit(began, answer.outcome);

  const bool succeeded = answer.outcome == submit_outcome::submitted;
  if (!succeeded)
    log::warning("could not submit ", uids.size(), " job(s), the first for pod ", uids.front(), ": ",
                 answer.error_message);
  const auto ended = next_tick();
  for (std::size_t index = 0; index < uids.size(); ++index) {
    const auto job = succeeded ? answer.jobs.at(index) : "";
    pods_->dispatch(uids[index],
                    jobs::event::submit_ended{answer.outcome, job, answer.error_message, uids.size(), ended});
  }
}

void driver::end_submit(const submit_schedule::call& ended, submit_outcome outcome) {
  const auto now = steady_now();
  const bool succeeded = outcome == submit_outcome::submitted;
  const bool queue_is_full = outcome == submit_outcome::over_limit && ended.pods == 1;
  const bool schedd_is_at_fault = outcome == submit_outcome::unknown || outcome == submit_outcome::unreached;
  duration pause{};
  if (queue_is_full) pause = poll_period_();
  if (schedd_is_at_fault) pause = pause_after_an_outage;
  schedule_.end(ended, succeeded, pause, now);
  backlog_changed_.notify();

  if (queue_is_full || schedd_is_at_fault) avoided_until_ = now + avoidance_period;
  if (!succeeded) return;
  avoided_until_ = {};
  last_submit_took_ = now - ended.began;
  query_after_submit(ended.spooled);
}

}  // namespace interlink::schedd
