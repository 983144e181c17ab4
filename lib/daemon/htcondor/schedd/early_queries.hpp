#pragma once

#include <optional>

#include "common/util/time.hpp"

namespace interlink::schedd {

/// Decides when to query the queue ahead of the poll period. Without a link, only a query shows that a spooled job's
/// containers have started or ended, and a job on a kept claim gets there at once. No IO.
class early_queries {
 public:
  /// So many may follow one another. In the long run there is one for each `refill_time`, however many jobs start.
  static constexpr int burst = 40;
  static constexpr duration refill_time = 1s;

  /// The schedd has taken a spooled job's input. Returns when to query, unless the budget is spent.
  std::optional<instant> after_spooling(instant now);
  /// A query has shown that the spooled job which started last has been on its machine for `age`. The pause grows with
  /// that, up to the poll period.
  std::optional<instant> after_start(duration age, instant now, duration poll_period);

 private:
  std::optional<instant> spend(instant now, duration pause);

  instant refilled_at_;  // when the budget will be whole again
};

}  // namespace interlink::schedd
