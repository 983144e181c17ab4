#include "runner/htcondor/job_ad_sync.hpp"

namespace interlink::runner {
namespace {

/// On a connection of its own, and only if the job has chirp.
task<> try_to_set_attribute(std::string_view name, std::string value) {
  const auto starter = co_await connect_chirp();
  if (starter) co_await set_job_attribute(*starter, std::string(name), std::move(value));
}

}  // namespace

void job_ad_sync::start(std::function<void(std::size_t, const journal::kill_request&)> on_kill) {
  on_kill_ = std::move(on_kill);
  if (has_chirp_) start_syncing();
}

void job_ad_sync::start_syncing() {
  tasks_.supervise("the job's ad", [this] { return sync(); });
}

void job_ad_sync::publish(const journal::snapshot& state) {
  state_ = state;
  changed_.notify();
}

task<> job_ad_sync::sync() {
  for (journal::position sent;; co_await changed_.wait_until(steady_now() + 1s)) {
    if (!starter_.is_open()) starter_ = (co_await connect_chirp()).value_or(io::stream());
    if (const auto at = state_.at; job_->plan.spooled && at != sent) {
      const auto written =
          co_await set_job_attribute(starter_, std::string(journal::state_attribute), journal::to_attribute(state_));
      if (written) sent = at;
      // Each update is a write to the schedd's queue.
      co_await io::sleep_for(250ms);
    }
    co_await poll_kill_requests();
  }
}

task<> job_ad_sync::poll_kill_requests() {
  for (std::size_t index = 0; index < state_.containers.size(); ++index) {
    if (!state_.containers[index].daemon_probes) continue;
    const auto value = co_await get_job_attribute(starter_, journal::kill_attribute(index));
    const auto request = journal::read_kill_request(value.value_or(""));
    if (request && request->attempt == job_->attempt) on_kill_(index, *request);
  }
}

task<> job_ad_sync::send_last_state() {
  if (!job_->plan.spooled || !has_chirp_) co_return;
  co_await try_to_set_attribute(journal::state_attribute, journal::to_attribute(state_));
}

task<result<>> job_ad_sync::mark_once() {
  const auto permit = co_await marking_.acquire();
  if (!plan::runs_only_once(job_->plan) || marked_) co_return result<>();
  const auto starter = co_await mark_as_started();
  if (!starter && starter.error().kind != fault::forbidden)
    co_return fail("the job could not be marked as started: " + starter.error().message);
  marked_ = true;
  // The access point may have been away when the job started.
  if (starter && !std::exchange(has_chirp_, true)) start_syncing();
  co_return result<>();
}

task<> job_ad_sync::mark_as_finished() {
  if (!std::exchange(marked_, true)) co_await mark_as_started();
}

task<> job_ad_sync::mark_as_unsaved() const {
  co_await try_to_set_attribute(unsaved_attempt_attribute, cat(job_->attempt));
}

task<> job_ad_sync::remove_mark() const {
  if (marked_) co_await try_to_set_attribute(started_attribute, "");
}

task<std::optional<int>> job_ad_sync::deletion_grace() {
  // The attribute is set just before the job is removed, and can take a moment longer to arrive.
  constexpr int tries = 4;
  const auto starter = co_await connect_chirp();
  for (int tried = 0; starter && tried < tries; ++tried) {
    const auto value = co_await get_job_attribute(*starter, std::string(journal::grace_attribute));
    if (const auto seconds = to_number<int>(value.value_or(""))) co_return seconds;
    co_await io::sleep_for(500ms);
  }
  co_return std::nullopt;
}

}  // namespace interlink::runner
