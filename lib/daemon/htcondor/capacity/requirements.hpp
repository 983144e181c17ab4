#pragma once

#include <map>

#include "common/util/time.hpp"
#include "daemon/htcondor/capacity/snapshot.hpp"

/// Which of the pool's slots could ever meet a job's requirements. No IO.
namespace interlink::capacity {

/// A constraint for condor_status that every slot meets which the job with these submit lines could get on an empty
/// pool. Conditions that depend on the job, the time or a slot's load are left out. Empty if that leaves none.
std::string slot_constraint(std::string_view submit_lines);

/// The collector's answers for the constraints of the jobs that wait.
class matching_slots {
 public:
  static constexpr std::size_t max_constraints = 256;
  /// For how long an answer with slots is not asked for again, and a constraint that nobody asks about is remembered.
  static constexpr duration answer_lifetime = 5min;

  /// Null until the collector has answered for these lines, and if they tell nothing. Valid until the next `record`.
  const largest_slots* find(const shared_text& submit_lines, const plan::resources& needs, instant now);
  /// At most `limit` constraints to ask about now, those that have waited longest first.
  strings due(instant now, std::size_t limit);
  /// Nothing if the collector could not tell.
  void record(const std::string& constraint, std::optional<largest_slots> sizes, instant now);

 private:
  struct answer {
    std::optional<largest_slots> sizes;
    instant wanted;
    std::optional<instant> checked;
    bool rules_out_a_job = false;  // so it is asked for again at each turn, since a machine may join
  };

  std::map<std::string, answer> answers_;  // by constraint
  // Most jobs have the lines of the one before.
  shared_text last_lines_;
  std::string last_constraint_;
};

}  // namespace interlink::capacity
