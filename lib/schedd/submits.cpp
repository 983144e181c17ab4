// The driver's part that gives pods their jobs, one condor_submit at a time. Pods that arrive meanwhile share the next,
// so a lone pod never waits.
#include "base/log.hpp"
#include "schedd/description.hpp"
#include "schedd/driver.hpp"

namespace interlink::schedd {
namespace {

using tracking::submit_outcome;

/// A call of condor_submit costs as much as some 50 jobs in it.
constexpr std::size_t worth_a_call = 100;

/// Each spooled job is sent its own copy of the runner before any of them can start.
std::size_t largest_batch(bool spooled) { return spooled ? 20 : 1000; }

}  // namespace

void driver::submit(std::string uid) {
  to_submit_.push_back(std::move(uid));
  if (!contact_.reachable) query_by(steady_now());
  resume_submits();
}

void driver::resume_submits() {
  if (!to_submit_.empty() && !std::exchange(submitting_, true)) os::spawn(run_submits());
}

driver::batch driver::take_batch() {
  batch taken;
  std::size_t limit = 0;
  std::erase_if(to_submit_, [&](const std::string& uid) {
    const auto* self = pods_->find(uid);
    if (self == nullptr || !self->wants_a_job() || self->pod().access_point() != name_) return true;
    const auto& pod = self->pod();
    if (taken.pods.empty()) {
      taken.spooled = pod.is_spooled();
      limit = self->batch_limit();
    }
    const bool has_room = taken.pods.size() < std::min(limit, largest_batch(taken.spooled));
    const bool is_alike = self->batch_limit() == limit && pod.is_spooled() == taken.spooled;
    if (!has_room || !is_alike) return false;
    if (!taken.pods.empty() && !can_share_a_submit(taken.pods.front().job, pod.spec.job)) return false;
    taken.pods.push_back({uid, pod.spec.name, pod.spec.space, pod.spec.job});
    pods_->tell(uid, tracking::event::submit_began{});
    return true;
  });
  return taken;
}

task<> driver::gather(bool spooled) {
  const auto deadline = steady_now() + 60ms;
  const auto enough = std::min(worth_a_call, largest_batch(spooled));
  for (std::size_t before = 0; to_submit_.size() < enough && steady_now() < deadline; co_await os::sleep_for(8ms)) {
    const bool burst_is_over = to_submit_.size() == before && !pods_->is_storing();
    if (burst_is_over) break;
    before = to_submit_.size();
  }
}

task<> driver::run_submits() {
  while (contact_.reachable && !stopping_) {
    auto next = take_batch();
    if (next.pods.empty()) break;
    strings uids;
    for (const auto& pod : next.pods) uids.push_back(pod.uid);
    const auto answer = co_await schedd_->submit(std::move(next.pods), next.spooled);

    const bool succeeded = answer.outcome == submit_outcome::submitted;
    if (!succeeded)
      log::warning("could not submit ", uids.size(), " job(s), the first for pod ", uids.front(), ": ",
                   answer.complaint);
    const auto ended = next_tick();
    for (std::size_t index = 0; index < uids.size(); ++index) {
      const auto job = succeeded ? answer.jobs.at(index) : "";
      pods_->tell(uids[index],
                  tracking::event::submit_ended{answer.outcome, job, answer.complaint, uids.size(), ended});
    }
    // A submit that fails for no fault of the pod's is not repeated as fast as the queue can be read.
    const bool queue_is_full = answer.outcome == submit_outcome::over_limit && uids.size() == 1;
    if (queue_is_full) co_await os::sleep_for(poll_period_());
    if (answer.outcome == submit_outcome::unknown) co_await os::sleep_for(2s);
    if (uids.size() > 1) co_await gather(next.spooled);
  }
  submitting_ = false;
}

}  // namespace interlink::schedd
