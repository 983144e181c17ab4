#include "daemon/htcondor/schedd/submit_schedule.hpp"

#include <algorithm>

namespace interlink::schedd {

void submit_schedule::pod_came(bool is_first_to_wait, instant now) {
  last_pod_ = now;
  if (is_first_to_wait) gathering_since_ = now;
}

void submit_schedule::end(const call& ended, bool succeeded, duration pause, instant now) {
  under_way_.erase(std::ranges::find(under_way_, ended));
  gathering_since_ = now;
  if (ended.pods > 1) last_batch_ = now;
  paused_until_ = std::max(paused_until_, now + pause);
  was_quick_ = succeeded && now - ended.began < quick_call;
}

bool submit_schedule::allows_a_second_call(instant now) const {
  if (under_way_.size() != 1) return false;
  const auto& first = under_way_.front();
  return was_quick_ && !first.spooled && now - first.began < quick_call;
}

instant submit_schedule::next_call(const backlog& waiting, instant now) const {
  if (waiting.pods == 0) return instant::max();
  const bool has_enough = waiting.pods >= std::min(target_batch_size, waiting.max_batch_size);
  const bool may_overlap = has_enough && !waiting.spooled && allows_a_second_call(now);
  if (!under_way_.empty() && !may_overlap) return instant::max();

  // The callers that a batch has answered may each have another pod.
  const bool follows_a_batch = now < last_batch_ + max_gathering;
  auto gathered = now;
  if (has_enough) {
    gathered = last_pod_ + flush_spread;
  } else if (waiting.is_growing) {
    gathered = instant::max();
  } else if (follows_a_batch) {
    gathered = std::max(last_pod_, last_batch_) + quiet_period;
  }
  return std::max(paused_until_, std::min(gathered, gathering_since_ + max_gathering));
}

}  // namespace interlink::schedd
