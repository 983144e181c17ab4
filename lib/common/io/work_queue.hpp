#pragma once

#include <deque>
#include <string>
#include <unordered_map>

#include "common/io/task_group.hpp"

namespace interlink::io {

/// Calls a coroutine for each key that is added, a bounded number at a time and never twice at once for one key.
/// A key waits only once, so the number of keys bounds the queue. It is modelled on client-go's workqueue.
///
/// It ends as a `task_group` does, so declare it after the members that its work uses.
class work_queue {
 public:
  /// An exception ends only that call. It is logged and counted, and then `on_exception` is called.
  work_queue(int max_at_once, std::function<task<>(std::string)> work,
             std::function<void(const std::string& key)> on_exception = {})
      : idle_workers_(max_at_once), work_(std::move(work)), on_exception_(std::move(on_exception)) {}

  /// A key that is being worked on is queued again afterwards.
  void add(const std::string& key);
  [[nodiscard]] std::size_t size() const { return states_.size(); }

  /// Cancels the calls that are under way and waits for them. No key is worked on afterwards.
  task<> cancel_and_join() { return workers_.cancel_and_join(); }

 private:
  enum class state : std::uint8_t { waiting, running, running_and_added };

  task<> run_worker();

  int idle_workers_;
  std::function<task<>(std::string)> work_;
  std::function<void(const std::string&)> on_exception_;
  std::deque<std::string> waiting_;
  std::unordered_map<std::string, state> states_;  // of each key that waits or is being worked on
  task_group workers_;
};

}  // namespace interlink::io
