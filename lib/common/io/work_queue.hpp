#pragma once

#include <deque>
#include <string>
#include <unordered_map>

#include "common/io/loop.hpp"

namespace interlink::io {

/// Calls a coroutine for each key that is added, a bounded number at a time and never twice at once for one key.
/// A key waits only once, so the number of keys bounds the queue. It lives as long as the loop runs.
class work_queue {
 public:
  /// An exception ends only that key's turn. It is logged and counted, and then `on_exception` is called.
  work_queue(int max_at_once, std::function<task<>(std::string)> work,
             std::function<void(const std::string& key)> on_exception = {})
      : idle_workers_(max_at_once), work_(std::move(work)), on_exception_(std::move(on_exception)) {}

  /// A key that is being worked on gets another turn afterwards.
  void add(const std::string& key);
  [[nodiscard]] std::size_t size() const { return states_.size(); }

 private:
  enum class state : std::uint8_t { waiting, running, running_and_added };

  task<> run();

  int idle_workers_;
  std::function<task<>(std::string)> work_;
  std::function<void(const std::string&)> on_exception_;
  std::deque<std::string> waiting_;
  std::unordered_map<std::string, state> states_;
};

}  // namespace interlink::io
