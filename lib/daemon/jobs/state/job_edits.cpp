// job_fsm's part for what changes in a job's ad after its submit.
#include "daemon/jobs/state/job_fsm.hpp"

namespace interlink::jobs {

void job_fsm::on(const event::amended& incoming) {
  if (stage_ == stage::settled || incoming.to.fingerprint == pod_.fingerprint()) return;
  pod_.progress.amended = incoming.to;
  emit(action::kind::save);
  if (!requests_its_needs()) request_query(now_);
}

void job_fsm::follow_needs(const job_ad& job) {
  if (resized_to_ != job.resized_to) {
    resized_to_ = job.resized_to;
    emit(action::kind::publish);
  }
  // A router has made its copy already.
  if (requests_its_needs() || job.routed) return;
  // Sites hold a job whose peak is above its request. So that of a running job may only grow, and within its slot.
  const auto& updates = pod_.progress.state.updates;
  const bool fits_its_slot =
      updates && updates->fingerprint == pod_.fingerprint() && updates->resize == journal::resize_outcome::applied;
  const bool has_grown = pod_.needs().memory_mib > requested_size().memory_mib;
  if (job.is_waiting() || (fits_its_slot && has_grown)) emit(action::kind::resize, job.id);
}

void job_fsm::on(const event::deferred& incoming) {
  if (std::exchange(deferred_until_, incoming.until) == incoming.until) return;
  if (std::max(deferred_until_, not_before_) > now_) request_query(now_);
}

void job_fsm::follow_deferral(const job_ad& job) {
  if (std::exchange(not_before_, job.not_before) != job.not_before) emit(action::kind::publish);
  const bool matters = deferred_until_ != 0 && std::max(deferred_until_, not_before_) > now_;
  if (matters && not_before_ != deferred_until_)
    actions_->push_back({.what = action::kind::defer, .job = job.id, .due = deferred_until_});
}

}  // namespace interlink::jobs
