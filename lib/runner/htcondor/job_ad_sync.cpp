#include "runner/htcondor/job_ad_sync.hpp"

namespace interlink::runner {

void job_ad_sync::start(std::function<void(std::size_t, const journal::kill_request&)> on_kill) {
  on_kill_ = std::move(on_kill);
  if (has_chirp_) io::spawn(keep_in_touch());
}

void job_ad_sync::publish(const journal::snapshot& state) {
  state_ = state;
  changed_.notify();
}

task<> job_ad_sync::keep_in_touch() {
  for (journal::position sent;; co_await changed_.wait_until(steady_now() + 1s)) {
    if (!starter_.is_open()) starter_ = (co_await connect_chirp()).value_or(io::stream());
    if (const auto at = state_.at; job_->plan.spooled && at != sent) {
      const auto written =
          co_await set_job_attribute(starter_, std::string(journal::state_attribute), journal::to_attribute(state_));
      if (written) sent = at;
      // Each update is a write to the schedd's queue.
      co_await io::sleep_for(250ms);
    }
    co_await look_for_kill_orders();
  }
}

task<> job_ad_sync::look_for_kill_orders() {
  for (std::size_t index = 0; index < state_.containers.size(); ++index) {
    if (!state_.containers[index].daemon_probes) continue;
    const auto word = co_await get_job_attribute(starter_, journal::kill_attribute(index));
    const auto order = journal::read_kill_request(word.value_or(""));
    if (order && order->attempt == job_->attempt) on_kill_(index, *order);
  }
}

task<> job_ad_sync::send_last_state() {
  if (!job_->plan.spooled || !has_chirp_) co_return;
  const auto starter = co_await connect_chirp();
  if (starter)
    co_await set_job_attribute(*starter, std::string(journal::state_attribute), journal::to_attribute(state_));
}

task<result<>> job_ad_sync::mark_once() {
  const auto turn = co_await marking_.acquire();
  if (!plan::runs_only_once(job_->plan) || marked_) co_return result<>();
  const auto starter = co_await mark_as_started();
  if (!starter && starter.error().kind != fault::forbidden)
    co_return fail("the job could not be marked as started: " + starter.error().message);
  marked_ = true;
  // The access point may have been away when the job started.
  if (starter && !std::exchange(has_chirp_, true)) io::spawn(keep_in_touch());
  co_return result<>();
}

task<> job_ad_sync::mark_as_finished() {
  if (!std::exchange(marked_, true)) co_await mark_as_started();
}

task<> job_ad_sync::take_mark_back() const {
  if (!marked_) co_return;
  const auto starter = co_await connect_chirp();
  if (starter) co_await set_job_attribute(*starter, std::string(started_attribute), "");
}

task<std::optional<int>> job_ad_sync::deletion_grace() {
  // The attribute is set just before the job is removed, and can take a moment longer to arrive.
  constexpr int tries = 4;
  const auto starter = co_await connect_chirp();
  for (int tried = 0; starter && tried < tries; ++tried) {
    const auto word = co_await get_job_attribute(*starter, std::string(journal::grace_attribute));
    if (const auto seconds = to_number<int>(word.value_or(""))) co_return seconds;
    co_await io::sleep_for(500ms);
  }
  co_return std::nullopt;
}

}  // namespace interlink::runner
