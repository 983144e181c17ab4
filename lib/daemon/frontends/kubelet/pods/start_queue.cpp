#include "daemon/frontends/kubelet/pods/start_queue.hpp"

namespace interlink::kubelet {

void fair_queue::add(entry pod) {
  if (!uids_.insert(pod.uid).second) return;
  auto& waiting = by_namespace_[pod.namespace_name.str()];
  waiting.push_back(std::move(pod));
}

std::optional<fair_queue::entry> fair_queue::take(const std::function<bool(const entry&)>& is_due) {
  auto next = by_namespace_.upper_bound(last_served_);
  for (auto left = by_namespace_.size(); left > 0; --left, ++next) {
    if (next == by_namespace_.end()) next = by_namespace_.begin();
    auto& waiting = next->second;
    if (!is_due(waiting.front())) continue;

    auto taken = std::move(waiting.front());
    waiting.pop_front();
    uids_.erase(taken.uid);
    last_served_ = next->first;
    if (waiting.empty()) by_namespace_.erase(next);
    return taken;
  }
  return std::nullopt;
}

void start_queue::add_start(const fair_queue::entry& pod) {
  auto& unfinished = by_namespace_[pod.namespace_name.str()];
  unfinished.uids.insert(pod.uid);
  unfinished.last_queued = pod.queued_at;
  if (unfinished.uids.size() > burst_threshold) unfinished.is_a_burst = true;
  starts_.add(pod);
}

std::optional<fair_queue::entry> start_queue::take_start(instant now) {
  return starts_.take([&](const fair_queue::entry& pod) {
    auto& unfinished = by_namespace_[pod.namespace_name.str()];
    const bool is_of_this_round = pod.queued_at <= unfinished.round_began;
    if (!unfinished.is_a_burst || is_of_this_round) return true;
    const auto next_round = std::min(unfinished.round_began + round_period, unfinished.last_queued + quiet_period);
    if (now < next_round) return false;
    unfinished.round_began = now;
    return true;
  });
}

void start_queue::end_start(const fair_queue::entry& pod) {
  const auto found = by_namespace_.find(pod.namespace_name.str());
  if (found == by_namespace_.end()) return;
  found->second.uids.erase(pod.uid);
  if (found->second.uids.empty()) by_namespace_.erase(found);
}

bool start_queue::is_in_a_burst(const std::string& namespace_name) const {
  const auto found = by_namespace_.find(namespace_name);
  return found != by_namespace_.end() && found->second.is_a_burst;
}

std::optional<fair_queue::entry> start_queue::take_postponed_sync(instant now) {
  return syncs_.take([&](const fair_queue::entry& pod) {
    return now >= pod.queued_at + max_postponement || !is_in_a_burst(pod.namespace_name.str());
  });
}

}  // namespace interlink::kubelet
