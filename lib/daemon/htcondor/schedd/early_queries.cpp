#include "daemon/htcondor/schedd/early_queries.hpp"

#include <algorithm>

namespace interlink::schedd {
namespace {

/// The schedd sleeps for a second between the arrival of a job's input and its release. A shadow then has to start.
constexpr duration release_delay = 1200ms;
constexpr duration shortest_early_pause = 150ms;

}  // namespace

std::optional<instant> early_queries::after_spooling(instant now) { return spend(now, release_delay); }

std::optional<instant> early_queries::after_start(duration age, instant now, duration poll_period) {
  const auto pause = std::max<duration>(age / 2, shortest_early_pause);
  if (pause >= poll_period) return std::nullopt;
  return spend(now, pause);
}

std::optional<instant> early_queries::spend(instant now, duration pause) {
  const auto refilled_at = std::max(refilled_at_, now) + refill_time;
  if (refilled_at > now + (burst * refill_time)) return std::nullopt;
  refilled_at_ = refilled_at;
  return now + pause;
}

}  // namespace interlink::schedd
