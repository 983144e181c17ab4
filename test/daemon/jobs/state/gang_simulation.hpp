#pragma once

#include <algorithm>
#include <random>
#include <stdexcept>

#include "daemon/jobs/state/gang_fsm.hpp"

/// Gangs on a pool with few slots, a second at a time. The negotiator matches in any order, the daemon sees the runners
/// late, answers and edits get lost, jobs are evicted, and the daemon restarts.
class gang_simulation {
 public:
  using timestamp = interlink::timestamp;
  using stage = interlink::jobs::member_stage;

  struct settings {
    int slots = 4;
    timestamp timeout = 600 * interlink::one_second;
    bool has_faults = true;
  };

  gang_simulation(std::uint64_t seed, settings chosen) : random_(seed), settings_(chosen) {}

  void add_gang(const std::string& name, int size, int pods) {
    for (int index = 0; index < pods; ++index)
      ranks_.push_back(
          {.uid = interlink::cat(name, index), .gang = name, .size = size, .created = now_ + between(0, 9)});
  }

  /// Whether all of these gangs' pods have succeeded within the time. It throws if a rank starts too early.
  bool run_until_done(const interlink::strings& gangs, int seconds) {
    const auto is_done = [&](const rank& each) {
      return each.at == stage::succeeded || !std::ranges::contains(gangs, each.gang);
    };
    for (; seconds > 0 && !std::ranges::all_of(ranks_, is_done); --seconds) tick();
    return std::ranges::all_of(ranks_, is_done);
  }

  [[nodiscard]] int most_attempts() const {
    return static_cast<int>(std::ranges::max(ranks_, {}, &rank::attempt).attempt);
  }

 private:
  struct rank {
    std::string uid;
    std::string gang;
    int size = 0;
    timestamp created = 0;
    stage at = stage::queued;
    std::uint32_t attempt = 0;
    timestamp next_at = 0;  // the end of its pull, or of its work
    timestamp not_before = 0;
    timestamp arrived_until = 0;  // when it was last at the barrier or beyond
    timestamp running_until = 0;
    interlink::jobs::gang_member seen;
  };

  int between(int low, int high) { return std::uniform_int_distribution(low, high)(random_); }
  bool fault(int one_in) { return settings_.has_faults && between(1, one_in) == 1; }
  timestamp seconds_from_now(int low, int high) { return now_ + (between(low, high) * interlink::one_second); }
  static bool has_a_slot(const rank& each) { return each.at != stage::queued && each.at != stage::succeeded; }

  void tick() {
    now_ += interlink::one_second;
    if (between(1, 20) == 1) negotiate();
    for (auto& each : ranks_) advance(each);
    if (fault(3000)) fsm_ = {};

    std::map<std::string, interlink::jobs::gang_view> views;
    for (const auto& each : ranks_) {
      auto& view = views.try_emplace(each.gang, each.size, settings_.timeout).first->second;
      view.members.push_back(each.seen);
    }
    for (const auto& [name, actions] : fsm_.step(views, now_)) {
      for (auto& each : ranks_) {
        if (each.gang == name && !fault(4)) carry_out(each, actions);
      }
    }
  }

  void negotiate() {
    std::ranges::shuffle(ranks_, random_);
    auto free = settings_.slots - std::ranges::count_if(ranks_, has_a_slot);
    for (auto& each : ranks_) {
      if (free == 0 || each.at != stage::queued || now_ < each.not_before) continue;
      --free;
      ++each.attempt;
      each.at = stage::preparing;
      each.next_at = seconds_from_now(0, 30);
    }
  }

  void advance(rank& self) {
    if (self.at == stage::preparing && now_ >= self.next_at) self.at = stage::waiting;
    if (self.at == stage::started && now_ >= self.next_at) self.at = stage::succeeded;
    const bool has_arrived = self.at != stage::queued && self.at != stage::preparing;
    if (has_arrived) self.arrived_until = now_;
    if (self.at == stage::started) self.running_until = now_;
    if (has_a_slot(self) && fault(2000)) self.at = stage::queued;
    const bool is_seen_late = now_ % (5 * interlink::one_second) != 0 && !self.seen.uid.empty() && fault(2);
    if (!is_seen_late) self.seen = {self.uid, self.at, self.attempt, self.created, self.not_before};
  }

  void carry_out(rank& self, const interlink::jobs::gang_actions& actions) {
    self.not_before = actions.not_before;
    if (self.attempt != self.seen.attempt) return;
    const bool is_held_back = self.at == stage::preparing || self.at == stage::waiting;
    if (is_held_back && std::ranges::contains(actions.to_requeue, self.uid)) self.at = stage::queued;
    if (self.at != stage::waiting || !std::ranges::contains(actions.to_start, self.uid)) return;
    check_start(self);
    self.at = stage::started;
    self.next_at = seconds_from_now(20, 200);
  }

  /// What the daemon has seen may be a little older than an eviction.
  void check_start(const rank& self) const {
    const auto is_recent = [this](timestamp time) { return time + (30 * interlink::one_second) >= now_; };
    int arrived = 0;
    for (const auto& peer : ranks_) {
      if (peer.gang != self.gang) continue;
      if (is_recent(peer.running_until)) return;
      if (is_recent(peer.arrived_until)) ++arrived;
    }
    if (arrived < self.size) throw std::logic_error(self.uid + " has started without its gang");
  }

  std::mt19937_64 random_;
  settings settings_;
  timestamp now_ = 1'800'000'000 * interlink::one_second;
  std::vector<rank> ranks_;
  interlink::jobs::gang_fsm fsm_;
};
