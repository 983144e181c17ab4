#include "common/packet_link/fair_queue.hpp"

#include <algorithm>

namespace interlink::packet_link {
namespace {

/// What a share may send in each turn.
constexpr std::size_t quantum = 16 << 10;

/// With its bookkeeping, which also bounds the number of shares.
std::size_t cost_of(const std::string& message) { return message.size() + 256; }

}  // namespace

void fair_queue::push(std::uint32_t share, std::string message, instant now) {
  const auto [found, is_new] = by_share_.try_emplace(share);
  if (is_new) found->second = turns_.insert(turns_.end(), {.share = share});
  auto& queue = *found->second;
  queue.bytes += cost_of(message);
  bytes_ += cost_of(message);
  queue.messages.push_back({std::move(message), now});
  while (bytes_ > limits_.bytes) {
    // The oldest goes, so that its sender learns of the loss soonest.
    pop(std::ranges::max_element(turns_, {}, &share_queue::bytes));
    ++dropped_;
  }
}

std::string fair_queue::pop(position queue) {
  auto message = std::move(queue->messages.front().message);
  queue->messages.pop_front();
  queue->bytes -= cost_of(message);
  bytes_ -= cost_of(message);
  if (queue->messages.empty()) {
    by_share_.erase(queue->share);
    turns_.erase(queue);
  }
  return message;
}

std::string fair_queue::take(std::size_t max_bytes, instant now) {
  std::string batch;
  batch.reserve(std::min(bytes_, max_bytes + UINT16_MAX));
  while (!turns_.empty() && batch.size() < max_bytes) {
    const auto queue = turns_.begin();
    const auto& next = queue->messages.front();
    if (now - next.since > limits_.wait) {
      pop(queue);
      ++dropped_;
    } else if (queue->credit < cost_of(next.message)) {
      queue->credit += quantum;
      turns_.splice(turns_.end(), turns_, queue);
    } else {
      queue->credit -= cost_of(next.message);
      batch += pop(queue);
    }
  }
  return batch;
}

}  // namespace interlink::packet_link
