#include "probe/gate.hpp"

#include <algorithm>
#include <utility>

namespace interlink::probe {

using kube::probe_kind;
using std::chrono::seconds;

gate::gate(kube::probe_set probes, instant container_start, instant now, journal::verdicts earlier)
    : probes_(std::move(probes)), start_(container_start), verdicts_(std::move(earlier)) {
  schedule(probe_kind::startup, now);
  if (verdicts_.started || !probes_.startup) open(now);
}

/// Ticks come a whole number of periods after the container's start, and the initial delay skips the early ones.
void gate::schedule(probe_kind kind, instant now) {
  const auto& probe = probes_.of(kind);
  if (!probe) return;
  const duration period = seconds(std::max(probe->period, 1));
  const duration earliest = std::max<duration>({seconds(probe->initial_delay), now - start_ + 1ns, 1ns});
  workers_.at(std::to_underlying(kind)).next = start_ + (earliest + period - 1ns) / period * period;
}

void gate::open(instant now) {
  verdicts_.started = true;
  schedule(probe_kind::liveness, now);
  if (probes_.readiness) {
    // Readiness does not wait for its tick.
    workers_.at(std::to_underlying(probe_kind::readiness)).next =
        std::max(now, start_ + seconds(probes_.readiness->initial_delay));
  } else {
    verdicts_.ready = verdicts_.was_ready = true;
  }
}

std::optional<instant> gate::due(probe_kind kind) const {
  const bool held = (kind == probe_kind::startup) == verdicts_.started;
  if (!probes_.of(kind) || held || (fatal_ && kind != probe_kind::readiness)) return std::nullopt;
  return workers_.at(std::to_underlying(kind)).next;
}

void gate::record(probe_kind kind, const outcome& found, instant now) {
  const auto& probe = probes_.of(kind);
  if (!probe || !due(kind)) return;
  schedule(kind, now);
  if (found.result != grade::success && !fatal_) {
    verdicts_.failure = cat(kube::name_of(kind), " probe: ", found.message);
    verdicts_.output = found.output;
  }
  if (found.result == grade::error) return;

  auto& self = workers_.at(std::to_underlying(kind));
  const bool passed = found.result == grade::success;
  const int threshold = passed ? probe->success_threshold : probe->failure_threshold;
  self.streak = std::exchange(self.last, found.result) == found.result ? std::min(self.streak, threshold - 1) + 1 : 1;
  if (self.streak < threshold) return;
  if (kind == probe_kind::readiness) {
    verdicts_.ready = passed;
    verdicts_.was_ready = verdicts_.was_ready || passed;
  } else if (!passed) {
    fatal_ = kind;
  } else if (kind == probe_kind::startup) {
    open(now);
  }
}

}  // namespace interlink::probe
