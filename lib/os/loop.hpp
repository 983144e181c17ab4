#pragma once

#include <boost/asio/awaitable.hpp>
#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "base/time.hpp"

namespace boost::asio {
class io_context;
}

namespace interlink {

template <class T = void>
using task = boost::asio::awaitable<T>;

}  // namespace interlink

/// The process's one event loop. Everything here is for the loop's thread only.
namespace interlink::os {

boost::asio::io_context& loop();

/// Starts `work` on a later turn of the loop. An exception that leaves it is a bug, and ends the process.
void spawn(task<> work);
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
/// Runs blocking file work on a helper thread, which gives way to the loop, in the order of the calls.
task<> offload(std::function<void()> work);
/// The same on a second helper thread, for reads that must not wait behind a flush.
task<> offload_reading(std::function<void()> work);
/// Calls `handler` on the loop each time the signal arrives.
void on_signal(int number, std::function<void()> handler);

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
  struct waiter;
  std::vector<std::shared_ptr<waiter>> waiters_;
};

/// Tells one worker that there is work. A ring while it is busy is kept for its next wait.
class bell {
 public:
  void ring();
  task<> wait_until(instant deadline = instant::max());

 private:
  event event_;
  bool rung_ = false;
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

/// Calls a function when its scope ends.
template <class Action>
class on_exit {
 public:
  explicit on_exit(Action action) : action_(std::move(action)) {}
  on_exit(const on_exit&) = delete;
  on_exit& operator=(const on_exit&) = delete;
  ~on_exit() { action_(); }

 private:
  Action action_;
};

}  // namespace interlink::os
