#include "daemon/jobs/state/gang_fsm.hpp"

#include <algorithm>

namespace interlink::jobs {
namespace {

/// The jobs that one negotiation cycle has matched all start within this.
constexpr timestamp gang_stall_period = 15 * one_second;
/// A claim that is kept for a minute, and two negotiation cycles.
constexpr timestamp gang_favour_period = 180 * one_second;
/// Sites remove a job that starts too often, so the pause after a timeout doubles.
constexpr timestamp min_gang_pause = 60 * one_second;
constexpr int max_gang_pause_doublings = 6;
/// A job that goes back to the queue before its ad has the deferral is matched again. But the edit may never work.
constexpr timestamp deferral_timeout = 30 * one_second;

timestamp down_to_seconds(timestamp time) { return time - (time % one_second); }

bool has_a_machine(member_stage stage) { return stage == member_stage::preparing || stage == member_stage::waiting; }

}  // namespace

gang_fsm::headcount gang_fsm::count_members(const gang_view& view) {
  headcount count;
  int succeeded = 0;
  for (const auto& each : view.members) {
    if (each.stage == member_stage::succeeded) {
      ++succeeded;
      continue;
    }
    ++count.alive;
    if (has_a_machine(each.stage)) ++count.placed;
    if (each.stage == member_stage::waiting) ++count.waiting;
    if (each.stage == member_stage::started) count.has_started = true;
    if (each.needs_gpus) count.needs_gpus = true;
  }
  // The replacement for a gang's last pod has no peers left. Whole gangs that have succeeded are earlier ones.
  count.needed = view.size - (succeeded % view.size);
  return count;
}

/// A snapshot lags behind the answer that its runner has had.
void gang_fsm::apply_answers(gang& self, gang_view& view) {
  std::map<std::string, answer> pending;
  for (auto& each : view.members) {
    const auto given = self.answers.find(each.uid);
    if (given == self.answers.end() || given->second.attempt != each.attempt || !has_a_machine(each.stage)) continue;
    each.stage = given->second.starts ? member_stage::started : member_stage::queued;
    pending.insert(*given);
  }
  self.answers = std::move(pending);
}

void gang_fsm::observe(gang& self, const gang_view& view, timestamp now) {
  if (self.seniority == 0) {
    self.seniority = std::ranges::min(view.members, {}, &gang_member::created).created;
    self.not_before = down_to_seconds(now);
    self.last_gain = now;
  }
  const auto before = std::exchange(self.count, count_members(view));
  self.timeout = view.timeout;
  if (self.count.placed > before.placed) {
    self.last_gain = now;
    self.favoured_since = 0;
  }
  const bool is_holding = self.count.placed > 0 && self.count.lacks_machines() && self.not_before <= now;
  if (!is_holding) self.holding_since = 0;
  if (is_holding && self.holding_since == 0) self.holding_since = now;
  if (self.count.has_started) self.timeouts = 0;

  if (is_holding && now >= self.holding_since + self.timeout) time_out(self, now);
  if (self.favoured_since != 0 && now >= self.favoured_since + gang_favour_period) {
    self.favoured_since = 0;
    self.seniority = now;
  }
}

void gang_fsm::defer(gang& self, timestamp until, std::string reason, timestamp now) {
  self.not_before = down_to_seconds(until) + one_second;
  self.deferred_at = now;
  self.requeue_reason = std::move(reason);
  self.holding_since = 0;
  self.favoured_since = 0;
}

void gang_fsm::time_out(gang& self, timestamp now) {
  const auto pause = std::min(min_gang_pause, self.timeout) << std::min(self.timeouts++, max_gang_pause_doublings);
  defer(self, now + pause,
        cat("only ", self.count.placed, " of its gang's ", self.count.needed, " pods had a machine after ",
            self.timeout / one_second, " s (Job.GangTimeoutSeconds), so it tries again in ", pause / one_second, " s"),
        now);
  self.seniority = now;
  ++counts_.timed_out;
}

bool gang_fsm::is_stalled(const gang& self, timestamp now) {
  const bool may_be_matched = now >= self.not_before + gang_stall_period;
  return may_be_matched && self.count.lacks_machines() && now >= self.last_gain + gang_stall_period;
}

bool gang_fsm::is_still_needed(const gang& giver, timestamp now) const {
  const auto found = gangs_.find(giver.gives_way_to);
  if (found == gangs_.end()) return false;
  const auto& older = found->second;
  const bool can_gather = older.count.lacks_machines() && older.count.alive >= older.count.needed;
  return can_gather && older.not_before <= now && older.seniority <= giver.seniority;
}

void gang_fsm::resolve_contention(timestamp now) {
  std::vector<std::pair<timestamp, std::string>> stalled;
  for (auto& [name, self] : gangs_) {
    const bool has_given_way_enough = !self.gives_way_to.empty() && !is_still_needed(self, now);
    if (self.not_before > now && (has_given_way_enough || self.count.has_started))
      self.not_before = down_to_seconds(now);
    if (self.not_before <= now) self.gives_way_to.clear();
    if (is_stalled(self, now)) stalled.emplace_back(self.seniority, name);
  }
  std::ranges::sort(stalled);

  // Of those that have all their pods: the oldest, and the oldest that can use a slot without GPUs.
  std::string oldest;
  std::string oldest_without_gpus;
  for (const auto& [seniority, name] : stalled) {
    auto& self = gangs_.at(name);
    const auto& rival = self.count.needs_gpus ? oldest : oldest_without_gpus;
    if (self.count.placed > 0 && !rival.empty()) {
      auto& older = gangs_.at(rival);
      if (older.favoured_since == 0) older.favoured_since = now;
      // The other gang may be another tenant's, so it is not named.
      defer(self, now + older.timeout, "its gang has given way to an older one that lacks machines too", now);
      self.gives_way_to = rival;
      ++counts_.gave_way;
    } else if (self.count.alive >= self.count.needed) {
      if (oldest.empty()) oldest = name;
      if (oldest_without_gpus.empty() && !self.count.needs_gpus) oldest_without_gpus = name;
    }
  }
}

gang_actions gang_fsm::answer_members(gang& self, const gang_view& view, timestamp now) {
  const bool is_deferred = self.not_before > now;
  const bool has_gathered = !is_deferred && self.count.waiting >= self.count.needed;
  if (has_gathered && !self.count.has_started) ++counts_.started;
  for (const auto& each : view.members) {
    if (each.stage == member_stage::waiting && (has_gathered || self.count.has_started))
      self.answers[each.uid] = {each.attempt, true};
    const bool stays_out = each.not_before == self.not_before || now >= self.deferred_at + deferral_timeout;
    const bool is_last_chance = now + one_second >= self.not_before;
    if (is_deferred && has_a_machine(each.stage) && (stays_out || is_last_chance))
      self.answers[each.uid] = {each.attempt, false};
  }
  gang_actions actions{.not_before = self.not_before, .requeue_reason = self.requeue_reason};
  for (const auto& [uid, given] : self.answers) (given.starts ? actions.to_start : actions.to_requeue).push_back(uid);
  return actions;
}

std::map<std::string, gang_actions> gang_fsm::step(std::map<std::string, gang_view> gangs, timestamp now) {
  std::erase_if(gangs, [](const auto& each) { return each.second.members.empty() || each.second.size < 1; });
  std::erase_if(gangs_, [&gangs](const auto& each) { return !gangs.contains(each.first); });
  for (auto& [name, view] : gangs) {
    apply_answers(gangs_[name], view);
    observe(gangs_[name], view, now);
  }
  resolve_contention(now);
  std::map<std::string, gang_actions> actions;
  for (const auto& [name, view] : gangs) actions[name] = answer_members(gangs_.at(name), view, now);
  return actions;
}

}  // namespace interlink::jobs
