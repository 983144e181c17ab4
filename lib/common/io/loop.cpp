#include "common/io/loop.hpp"

#include <boost/asio/bind_cancellation_slot.hpp>
#include <boost/asio/co_spawn.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/redirect_error.hpp>
#include <boost/asio/steady_timer.hpp>
#include <boost/asio/thread_pool.hpp>
#include <boost/asio/use_awaitable.hpp>
#include <ranges>

#include "common/io/system.hpp"
#include "common/util/log.hpp"
#include "common/util/metrics.hpp"

namespace interlink::io {
namespace asio = boost::asio;
namespace {

constexpr metrics::family caught_exceptions{"interlink_exceptions_total",
                                            "Exceptions that ended a piece of work. Each is a bug, and is in the log."};

std::string message_of(const std::exception_ptr& thrown) {
  try {
    std::rethrow_exception(thrown);
  } catch (const std::exception& bug) {
    return one_line(bug.what());
  } catch (...) {
    return "an exception of no standard type";
  }
}

void rethrow(const std::exception_ptr& thrown) {
  if (thrown) std::rethrow_exception(thrown);
}

task<> call(std::function<void()> work) {
  work();
  co_return;
}

/// The work may use the caller's frame, so a cancellation waits for its end.
task<> run_on(asio::thread_pool* thread, std::function<void()> work) {
  auto uncancellable = asio::bind_cancellation_slot(asio::cancellation_slot(), asio::use_awaitable);
  co_await asio::co_spawn(thread->get_executor(), call(std::move(work)), uncancellable);
  co_await throw_if_cancelled();
}

}  // namespace

asio::io_context& loop() {
  // Never destroyed: that would unwind coroutines whose owners are gone by then.
  static auto* const context = new asio::io_context(1);
  return *context;
}

bool is_cancellation(const std::exception_ptr& thrown) {
  try {
    std::rethrow_exception(thrown);
  } catch (const boost::system::system_error& failure) {
    return failure.code() == asio::error::operation_aborted;
  } catch (...) {
    return false;
  }
}

// Asio checks for cancellation at each co_await.
task<> throw_if_cancelled() { co_return; }

task<bool> isolate(std::string subject, task<> work) {
  try {
    co_await std::move(work);
  } catch (...) {
    if (is_cancellation(std::current_exception())) throw;
    report_exception(subject, std::current_exception());
    co_return false;
  }
  co_return true;
}

void export_exception_counter() { metrics::counter(caught_exceptions); }

void report_exception(std::string_view subject, const std::exception_ptr& thrown) {
  ++metrics::counter(caught_exceptions);
  log::error(subject, ": internal error: ", message_of(thrown));
}

void run(task<> work) {
  const auto busy = asio::make_work_guard(loop());
  loop().restart();
  asio::co_spawn(loop(), std::move(work), [](const std::exception_ptr& thrown) {
    loop().stop();
    rethrow(thrown);
  });
  loop().run();
}

task<> sleep_for(duration time) {
  asio::steady_timer timer(loop(), time);
  co_await timer.async_wait(asio::use_awaitable);
  co_await throw_if_cancelled();
}

task<> yield() {
  co_await asio::post(loop(), asio::use_awaitable);
  co_await throw_if_cancelled();
}

task<> offload(std::function<void()> work) {
  static auto* const helper = [] {
    auto* const thread = new asio::thread_pool(1);
    asio::post(*thread, lower_thread_priority);
    return thread;
  }();
  return run_on(helper, std::move(work));
}

task<> offload_reading(std::function<void()> work) {
  static auto* const helper = new asio::thread_pool(1);
  return run_on(helper, std::move(work));
}

struct event::waiter {
  asio::steady_timer timer{loop()};
  bool notified = false;
  std::shared_ptr<waiter> next;  // notified with this one, and woken by it
};

task<bool> event::wait_until(instant deadline) {
  const bool is_notified = co_await wait_without_throwing(deadline);
  co_await throw_if_cancelled();
  co_return is_notified;
}

task<bool> event::wait_without_throwing(instant deadline) {
  const auto self = std::make_shared<waiter>();
  waiters_.push_back(self);
  self->timer.expires_at(deadline);
  boost::system::error_code cancelled;
  co_await self->timer.async_wait(asio::redirect_error(asio::use_awaitable, cancelled));
  if (!self->notified) std::erase(waiters_, self);
  if (const auto next = std::exchange(self->next, nullptr)) next->timer.cancel();
  co_return self->notified;
}

void event::notify_one() {
  if (waiters_.empty()) return;
  waiters_.front()->notified = true;
  waiters_.front()->timer.cancel();
  waiters_.erase(waiters_.begin());
}

void event::notify_all() {
  // One on each turn of the loop, so that a crowd of log followers or creates does not keep /status waiting.
  std::shared_ptr<waiter> first;
  for (auto& each : waiters_ | std::views::reverse) {
    each->notified = true;
    each->next = std::exchange(first, each);
  }
  waiters_.clear();
  if (first) first->timer.cancel();
}

void auto_reset_event::notify() {
  is_set_ = true;
  event_.notify_all();
}

task<> auto_reset_event::wait_until(instant deadline) {
  if (!is_set_) co_await event_.wait_until(deadline);
  is_set_ = false;
}

task<semaphore::permit> semaphore::acquire() {
  co_await throw_if_cancelled();
  if (--free_ >= 0) co_return permit(this);
  const bool is_granted = co_await released_.wait_without_throwing(instant::max());
  if (!is_granted) ++free_;
  permit granted(is_granted ? this : nullptr);
  co_await throw_if_cancelled();
  co_return granted;
}

void semaphore::releaser::operator()(semaphore* owner) const {
  if (++owner->free_ <= 0) owner->released_.notify_one();
}

}  // namespace interlink::io
