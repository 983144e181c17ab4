#include "runner/image/retry_schedule.hpp"

#include <algorithm>

namespace interlink::image {
namespace {

constexpr duration first_retry_delay = 100ms;
/// The delay doubles up to 12.8 s.
constexpr int max_retry_doublings = 7;
constexpr int max_quick_retries = 3;
constexpr duration quick_retry_period = 10s;

}  // namespace

void retry_schedule::progressed() {
  has_progress_ = true;
  failures_ = 0;
}

std::optional<duration> retry_schedule::next_delay(instant now, duration retry_after) {
  if (failures_ == 0) first_failure_ = now;
  const duration own_delay = first_retry_delay * (1 << std::min(failures_, max_retry_doublings));
  const auto delay = std::max(own_delay, retry_after);
  const auto elapsed = std::chrono::duration_cast<duration>(now - first_failure_);
  ++failures_;
  if (has_progress_) {
    if (elapsed >= timeout_) return std::nullopt;
    return std::min(delay, timeout_ - elapsed);
  }
  if (failures_ > max_quick_retries || elapsed + delay > quick_retry_period) return std::nullopt;
  return delay;
}

}  // namespace interlink::image
