#pragma once

#include <cstdint>
#include <list>
#include <string>
#include <unordered_map>
#include <utility>

#include "common/util/time.hpp"

namespace interlink::packet_link {

struct queue_limits {
  std::size_t bytes = 1 << 20;
  /// The link is TCP and carries TCP. A long wait here would have the inner one send again what is still on its way.
  duration wait = 200ms;
};

/// Messages that wait for a link. Each belongs to a share, such as the pod that sent it. The shares take turns by
/// bytes, and when the queue is full the largest loses, so one's flood holds up no other. No IO.
class fair_queue {
 public:
  explicit fair_queue(queue_limits limits = {}) : limits_(limits) {}

  void push(std::uint32_t share, std::string message, instant now);
  /// Messages one after the other, of about `max_bytes` at most.
  std::string take(std::size_t max_bytes, instant now);

  [[nodiscard]] bool empty() const { return turns_.empty(); }
  [[nodiscard]] std::size_t bytes() const { return bytes_; }
  /// How many messages have been dropped since the last call.
  std::size_t take_drop_count() { return std::exchange(dropped_, 0); }

 private:
  struct waiting {
    std::string message;
    instant since;
  };
  struct share_queue {
    std::uint32_t share = 0;
    std::list<waiting> messages;
    std::size_t bytes = 0;
    std::size_t credit = 0;  // as in deficit round robin
  };
  using position = std::list<share_queue>::iterator;

  /// Removes the share too, if that leaves it empty.
  std::string pop(position queue);

  queue_limits limits_;
  std::list<share_queue> turns_;  // none is empty
  std::unordered_map<std::uint32_t, position> by_share_;
  std::size_t bytes_ = 0;
  std::size_t dropped_ = 0;
};

}  // namespace interlink::packet_link
