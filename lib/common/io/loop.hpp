#pragma once

#include <boost/asio/awaitable.hpp>
#include <exception>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "common/util/time.hpp"

namespace boost::asio {
class io_context;
}

namespace interlink {

template <class T = void>
using task = boost::asio::awaitable<T>;

}  // namespace interlink

/// The process's one event loop. Everything here is for the loop's thread only.
namespace interlink::io {

boost::asio::io_context& loop();

/// Whether it is the exception that unwinds a cancelled task.
bool is_cancellation(const std::exception_ptr& thrown);
/// For a wait that takes Asio's error code, and so returns normally when its task is cancelled.
task<> throw_if_cancelled();

/// Awaits one item of a loop that serves many. False if an exception ended it, which is logged and counted.
task<bool> isolate(std::string subject, task<> work);
/// Logs and counts an exception that has been caught.
void report_exception(std::string_view subject, const std::exception_ptr& thrown);
/// Exports that count while it is zero: a series that begins at 1 would show Prometheus no increase.
void export_exception_counter();

/// `isolate` for work that does not wait.
template <class Work>
bool isolate_call(std::string_view subject, const Work& work) {
  try {
    work();
    return true;
  } catch (...) {
    report_exception(subject, std::current_exception());
    return false;
  }
}

/// Runs the loop until `work` is done.
void run(task<> work);

template <class T>
T run(task<T> work) {
  std::unique_ptr<T> value;
  run([](task<T> inner, std::unique_ptr<T>* out) -> task<> { *out = std::make_unique<T>(co_await std::move(inner)); }(
                                                     std::move(work), &value));
  return std::move(*value);
}

task<> sleep_for(duration time);
/// Lets everything else that is ready run first.
task<> yield();
/// Runs blocking file work on a helper thread, which has a lower priority than the loop, in the order of the calls.
task<> offload(std::function<void()> work);
/// The same on a second helper thread, for reads that must not wait behind a flush.
task<> offload_reading(std::function<void()> work);

/// Wakes whoever waits at that moment. A waiter may outlive the event: it is woken when the event is destroyed.
class event {
 public:
  event() = default;
  event(const event&) = delete;
  event& operator=(const event&) = delete;
  ~event() { notify_all(); }

  /// True if notified, false at the deadline.
  task<bool> wait_until(instant deadline = instant::max());
  void notify_one();
  void notify_all();

 private:
  friend class semaphore;
  struct waiter;
  /// False also if the task has been cancelled.
  task<bool> wait_without_throwing(instant deadline);

  std::vector<std::shared_ptr<waiter>> waiters_;
};

/// Tells one worker that there is work. A notification while it is busy is kept for its next wait.
class auto_reset_event {
 public:
  void notify();
  task<> wait_until(instant deadline = instant::max());

 private:
  event event_;
  bool is_set_ = false;
};

/// Admits a bounded number of coroutines at a time, first come first served.
class semaphore {
 public:
  struct releaser {
    void operator()(semaphore* owner) const;
  };
  using permit = std::unique_ptr<semaphore, releaser>;

  explicit semaphore(int permits) : free_(permits) {}
  task<permit> acquire();

 private:
  event released_;
  int free_;  // below zero, the number of waiters
};

/// Calls a function when its scope ends. An exception from that is logged and counted, and does not end the process.
template <class Action>
class on_exit {
 public:
  explicit on_exit(Action action) : action_(std::move(action)) {}
  on_exit(const on_exit&) = delete;
  on_exit& operator=(const on_exit&) = delete;
  ~on_exit() { isolate_call("a clean-up", action_); }

 private:
  Action action_;
};

}  // namespace interlink::io
