#pragma once

#include <deque>
#include <functional>
#include <map>
#include <optional>
#include <unordered_set>

#include "common/util/text.hpp"
#include "common/util/time.hpp"

namespace interlink::kubelet {

/// Pods in the order of their arrival, with namespaces taking turns. A pod waits only once. No IO.
class fair_queue {
 public:
  struct entry {
    shared_text namespace_name;
    std::string uid;
    instant queued_at;
  };

  void add(entry pod);
  /// The first pod of the next namespace whose first pod `is_due`.
  std::optional<entry> take(const std::function<bool(const entry&)>& is_due);
  [[nodiscard]] bool empty() const { return uids_.empty(); }

 private:
  std::map<std::string, std::deque<entry>> by_namespace_;  // none is empty
  std::unordered_set<std::string> uids_;
  std::string last_served_;
};

/// Which pod starts next, and which syncs wait for a burst of starts to end. One namespace's burst holds up neither the
/// starts nor the syncs of another. No IO.
class start_queue {
 public:
  /// A namespace is in a burst from when it has more unfinished starts than this, until it has none.
  static constexpr std::size_t burst_threshold = 16;
  /// A burst's pods start in rounds, so that they share their reads, a write of the Lease, a flush and a submit.
  static constexpr duration round_period = 250ms;
  /// The next round begins sooner if no pod has come for this long.
  static constexpr duration quiet_period = 20ms;
  /// For how long any call yields to a burst.
  static constexpr duration max_postponement = 30s;

  void add_start(const fair_queue::entry& pod);
  /// Nothing also if all that are left wait for their round.
  std::optional<fair_queue::entry> take_start(instant now);
  [[nodiscard]] bool has_starts() const { return !starts_.empty(); }
  /// For each pod that `take_start` has given.
  void end_start(const fair_queue::entry& pod);
  [[nodiscard]] bool is_in_a_burst(const std::string& namespace_name) const;

  void postpone_sync(fair_queue::entry pod) { syncs_.add(std::move(pod)); }
  /// One whose burst has ended, or which has waited long enough.
  std::optional<fair_queue::entry> take_postponed_sync(instant now);
  [[nodiscard]] bool has_postponed_syncs() const { return !syncs_.empty(); }

 private:
  struct unfinished_starts {
    std::unordered_set<std::string> uids;
    bool is_a_burst = false;
    instant round_began;
    instant last_queued;
  };

  fair_queue starts_;
  fair_queue syncs_;
  std::map<std::string, unfinished_starts> by_namespace_;  // none is empty
};

}  // namespace interlink::kubelet
