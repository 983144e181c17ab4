// The driver's part that gives pods their jobs, one condor_submit at a time. Pods that arrive meanwhile share the next,
// so a lone pod never waits.
#include <algorithm>

#include "common/util/log.hpp"
#include "daemon/htcondor/schedd/commands.hpp"
#include "daemon/htcondor/schedd/driver.hpp"

namespace interlink::schedd {
namespace {

using jobs::submit_outcome;

/// A call of condor_submit costs as much as some 50 jobs in it.
constexpr std::size_t target_batch_size = 100;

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
  if (!contact_.reachable) query_by(steady_now());
  resume_submits();
}

bool driver::may_submit() const {
  // A pod that has not been offered to a silent schedd can still go to another.
  const bool must_be_checked_first = !name_.empty() && contact_.checked == 0;
  return contact_.reachable && !must_be_checked_first && !stopping_;
}

void driver::resume_submits() {
  if (!to_submit_.empty() && !std::exchange(submitting_, true))
    tasks_->supervise("the submits", [this] { return run_submits(); });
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

task<> driver::gather(bool spooled) {
  const auto deadline = steady_now() + 60ms;
  const auto enough = std::min(target_batch_size, schedd_->max_batch_size(spooled));
  for (std::size_t before = 0; to_submit_.size() < enough && steady_now() < deadline; co_await io::sleep_for(8ms)) {
    const bool burst_is_over = to_submit_.size() == before && !pods_->is_storing();
    if (burst_is_over) break;
    before = to_submit_.size();
  }
}

void driver::query_after_submit(bool spooled) {
  // A short job can come and go between two polls, and leave a claim that nothing would show to be ours.
  if (!claims_.knows_submitter()) query_by(steady_now());
  if (!spooled || release_due_) return;
  release_due_ = early_.after_spooling(steady_now());
  if (release_due_) query_by(*release_due_);
}

task<> driver::run_submits() {
  while (may_submit()) {
    auto next = pop_submit_batch();
    if (next.pods.empty()) break;
    strings uids;
    for (const auto& pod : next.pods) uids.push_back(pod.uid);
    submit_timer_.begin();
    const auto answer = co_await submit_batch(schedd_.get(), std::move(next.pods), next.spooled);
    const bool succeeded = answer.outcome == submit_outcome::submitted;
    submit_timer_.end(succeeded);

    const bool queue_is_full = answer.outcome == submit_outcome::over_limit && uids.size() == 1;
    const bool schedd_is_at_fault =
        answer.outcome == submit_outcome::unknown || answer.outcome == submit_outcome::unreached;
    if (queue_is_full || schedd_is_at_fault) avoided_until_ = steady_now() + 10s;
    if (succeeded) avoided_until_ = {};
    if (succeeded) query_after_submit(next.spooled);
    if (!succeeded)
      log::warning("could not submit ", uids.size(), " job(s), the first for pod ", uids.front(), ": ",
                   answer.error_message);
    const auto ended = next_tick();
    for (std::size_t index = 0; index < uids.size(); ++index) {
      const auto job = succeeded ? answer.jobs.at(index) : "";
      pods_->dispatch(uids[index],
                      jobs::event::submit_ended{answer.outcome, job, answer.error_message, uids.size(), ended});
    }
    // A submit that fails for no fault of the pod's is not repeated as fast as the queue can be read.
    if (queue_is_full) co_await io::sleep_for(poll_period_());
    if (schedd_is_at_fault) co_await io::sleep_for(2s);
    if (uids.size() > 1) co_await gather(next.spooled);
  }
  submitting_ = false;
}

}  // namespace interlink::schedd
