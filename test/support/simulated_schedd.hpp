#pragma once

#include <algorithm>
#include <list>

#include "common/journal/state.hpp"
#include "daemon/jobs/state/verdict.hpp"

/// A schedd's queue, history and spool, with nothing left to chance: whoever drives it says what happens next.
/// contract_test.cpp holds it to the same contract as a real one.
class simulated_schedd {
 public:
  using job_status = interlink::jobs::job_status;
  using remover = interlink::jobs::remover;
  using removal = interlink::jobs::removal;

  struct job {
    std::string uid;
    interlink::jobs::job_ad ad;
    bool spooled = false;
    bool promised = false;  // a factory has yet to make it
    std::vector<interlink::journal::snapshot> spool;
    std::string access_point;
    bool stages_out = false;
  };

  interlink::timestamp now = 0;
  bool keeps_history = true;
  std::list<job> queue;
  std::vector<job> history;

  /// A spooled job then needs `finish_spooling` and `release`.
  job& submit(std::string uid, bool spooled) {
    auto& made = queue.emplace_back(
        job{.uid = std::move(uid), .ad = {.id = interlink::cat(++clusters_, ".0")}, .spooled = spooled});
    if (spooled) hold(made, interlink::jobs::spooling_hold, "Spooling input data files");
    if (!spooled) enter(made, job_status::idle);
    return made;
  }

  static void finish_spooling(job& each) { each.ad.staged = true; }

  job* find(const std::string& id) {
    const auto found = std::ranges::find_if(queue, [&](const job& each) { return each.ad.id == id && !each.promised; });
    return found != queue.end() ? &*found : nullptr;
  }

  void enter(job& each, job_status status) const {
    each.ad.status = status;
    each.ad.entered = now;
  }

  void hold(job& each, int code, std::string reason) const {
    enter(each, job_status::held);
    each.ad.hold_code = code;
    each.ad.hold_reason = std::move(reason);
    ++each.ad.holds;
  }

  void release(job& each) const {
    if (each.ad.status == job_status::held) enter(each, job_status::idle);
  }

  void start(job& each) const {
    enter(each, job_status::running);
    ++each.ad.attempts;
    each.ad.on_machine = true;
  }

  void complete(job& each, int code) const {
    enter(each, job_status::completed);
    each.ad.on_machine = false;
    each.ad.has_completed = true;
    each.ad.exit_code = code;
  }

  /// Whether it had any effect.
  bool remove(const std::string& id, removal how, remover by) {
    auto* each = find(id);
    if (each == nullptr) return false;
    const bool is_removed = each->ad.status == job_status::removed;
    if (is_removed != (how == removal::forced)) return false;
    if (how == removal::if_spooling && !each->ad.awaits_input()) return false;
    each->ad.removed_by = by;
    if (is_removed) {
      retire(*each);
      return true;
    }
    enter(*each, job_status::removed);
    return true;
  }

  /// Moves the jobs that are over to the history, but for those that wait for the daemon.
  void sweep() {
    for (auto next = queue.begin(); next != queue.end();) {
      auto& each = *next++;
      const bool is_over = each.ad.status == job_status::removed || each.ad.status == job_status::completed;
      const bool is_left_in_queue = (each.spooled && !each.ad.removed_by_daemon()) ||
                                    (each.stages_out && each.ad.status == job_status::completed);
      if (is_over && !each.ad.on_machine && !is_left_in_queue) retire(each);
    }
  }

  /// Newest first, and without the jobs that the daemon or a failed spooling removed.
  [[nodiscard]] std::vector<job> search_history(const std::string& uid) const {
    std::vector<job> found;
    for (const auto& each : history) {
      if (each.uid == uid && each.ad.removed_by == remover::someone_else) found.insert(found.begin(), each);
    }
    return found;
  }

 private:
  void retire(const job& each) {
    if (keeps_history) history.push_back(each);
    queue.remove_if([&](const job& other) { return &other == &each; });
  }

  int clusters_ = 0;
};
