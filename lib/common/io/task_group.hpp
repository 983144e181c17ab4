#pragma once

#include <list>

#include "common/io/loop.hpp"

namespace interlink::io {

/// When `task_group::supervise` starts a task again.
struct restart_policy {
  duration max_pause = 10s;
  duration healthy_after = 1min;  // a run of this length ends a series of failures
  int max_failures = 10;          // in one series
};

/// Owns coroutines, so that the object which starts them can end. Declare it as that object's last member: it is then
/// destroyed first, and its tasks unwind while the other members are still there.
///
/// A cancelled task gets an exception from the wait that it is in, and from each later `co_await`. What it must give
/// back therefore belongs in a destructor, such as `on_exit`'s.
class task_group {
 public:
  task_group() = default;
  task_group(const task_group&) = delete;
  task_group& operator=(const task_group&) = delete;
  /// Outside the loop, it cancels the tasks and runs the loop until they have ended. A coroutine cannot wait like that,
  /// so it must await `cancel_and_join` before it destroys a group that may have tasks.
  ~task_group();

  /// Starts `work` on a later turn of the loop. An exception ends it alone: that is logged under `subject` and counted,
  /// and then `on_exception` is called. A group that has been cancelled starts nothing.
  void spawn(std::string subject, task<> work, std::function<void()> on_exception = {});
  /// For a task that lasts as long as the group. It is started again after an exception, and if it keeps failing the
  /// process ends, which would otherwise look healthy without it.
  void supervise(std::string subject, std::function<task<>()> start, restart_policy policy = {});

  /// To be called on the loop. It is final.
  void cancel();
  /// Waits until the group has no task.
  task<> join();
  /// This waits even if the caller has been cancelled meanwhile.
  task<> cancel_and_join();

  [[nodiscard]] std::size_t size() const { return members_.size(); }

 private:
  struct member;
  void start(task<> work, std::function<void(const std::exception_ptr&)> on_exception);

  std::list<std::shared_ptr<member>> members_;
  event emptied_;
  bool is_cancelled_ = false;
};

}  // namespace interlink::io
