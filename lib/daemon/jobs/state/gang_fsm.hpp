#pragma once

#include <map>

#include "common/util/text.hpp"
#include "common/util/time.hpp"

/// When the pods of a gang start, and when they give their slots back. It does no IO and reads no clock.
///
/// All gangs gather at once. If two that compete both stall, the younger gives way to the older. One that does not
/// gather in time, or gains nothing from that, becomes the youngest. Nothing here is stored: the runners' snapshots say
/// who has started, and a restart only begins the timeouts anew.
namespace interlink::jobs {

enum class member_stage : std::uint8_t {
  queued,
  preparing,  // it has a machine
  waiting,    // at the barrier, with its link up
  started,
  succeeded,
};

/// A pod of a gang that has not failed or been deleted.
struct gang_member {
  std::string uid;
  member_stage stage = member_stage::queued;
  std::uint32_t attempt = 0;
  timestamp created = 0;
  timestamp not_before = 0;  // as its job's ad has it
  bool needs_gpus = false;
};

/// A gang as the daemon sees it at one moment.
struct gang_view {
  int size = 0;
  timestamp timeout = 0;
  std::vector<gang_member> members;
};

/// Each step repeats these for as long as they hold, so one that is lost needs no repair.
struct gang_actions {
  timestamp not_before = 0;  // for all of its jobs, in whole seconds
  strings to_start;
  strings to_requeue;
  std::string requeue_reason;
};

/// How often gangs have come to each end of a try.
struct gang_counts {
  std::uint64_t started = 0;
  std::uint64_t timed_out = 0;
  std::uint64_t gave_way = 0;
};

class gang_fsm {
 public:
  /// Both maps go by namespace and name. A gang that is left out is forgotten.
  std::map<std::string, gang_actions> step(std::map<std::string, gang_view> gangs, timestamp now);
  [[nodiscard]] const gang_counts& counts() const { return counts_; }

 private:
  /// A gang's members, counted.
  struct headcount {
    int needed = 0;
    int alive = 0;
    int placed = 0;  // on a machine, and not started
    int waiting = 0;
    bool has_started = false;
    bool needs_gpus = false;

    [[nodiscard]] bool lacks_machines() const { return !has_started && placed < needed; }
  };

  struct answer {
    std::uint32_t attempt = 0;
    bool starts = false;
  };

  struct gang {
    headcount count;
    timestamp timeout = 0;
    timestamp seniority = 0;       // the lower, the older
    timestamp holding_since = 0;   // 0 unless it holds some slots and lacks others
    timestamp last_gain = 0;       // of a machine
    timestamp favoured_since = 0;  // 0 unless another has given way, and it has gained nothing since
    timestamp not_before = 0;
    timestamp deferred_at = 0;
    std::string gives_way_to;
    std::string requeue_reason;
    int timeouts = 0;                       // in a row
    std::map<std::string, answer> answers;  // by UID: what a runner has been told, and may not have shown yet
  };

  static headcount count_members(const gang_view& view);
  static void apply_answers(gang& self, gang_view& view);
  void observe(gang& self, const gang_view& view, timestamp now);
  void time_out(gang& self, timestamp now);
  void resolve_contention(timestamp now);
  static void defer(gang& self, timestamp until, std::string reason, timestamp now);
  [[nodiscard]] static bool is_stalled(const gang& self, timestamp now);
  [[nodiscard]] bool is_still_needed(const gang& giver, timestamp now) const;
  gang_actions answer_members(gang& self, const gang_view& view, timestamp now);

  std::map<std::string, gang> gangs_;
  gang_counts counts_;
};

}  // namespace interlink::jobs
