#include "common/io/work_queue.hpp"

namespace interlink::io {

void work_queue::add(const std::string& key) {
  const auto [known, is_new] = states_.try_emplace(key, state::waiting);
  if (known->second == state::running) known->second = state::running_and_added;
  if (!is_new) return;
  waiting_.push_back(key);
  if (idle_workers_ == 0) return;
  --idle_workers_;
  workers_.spawn("a work queue", run_worker());
}

task<> work_queue::run_worker() {
  while (!waiting_.empty()) {
    const auto key = std::move(waiting_.front());
    waiting_.pop_front();
    states_[key] = state::running;
    try {
      co_await work_(key);
    } catch (...) {
      if (is_cancellation(std::current_exception())) throw;
      report_exception("the work on " + key, std::current_exception());
      if (on_exception_) isolate_call(key, [&] { on_exception_(key); });
    }
    if (states_.extract(key).mapped() == state::running_and_added) add(key);
    // Work that never waits must not keep the loop to itself.
    co_await yield();
  }
  ++idle_workers_;
}

}  // namespace interlink::io
