#include "common/probe/gate.hpp"

#include <algorithm>
#include <utility>

namespace interlink::probe {

using k8s::probe_kind;
using std::chrono::seconds;

std::string_view probe_type_of(probe_kind kind) {
  constexpr std::array types{"Startup", "Readiness", "Liveness"};
  return types.at(std::to_underlying(kind));
}

gate::gate(k8s::probe_set probes, instant container_start, instant now, journal::probe_results earlier)
    : probes_(std::move(probes)), container_start_(container_start), results_(std::move(earlier)) {
  schedule(probe_kind::startup, now);
  const bool awaits_startup = probes_.startup && !results_.started;
  if (!awaits_startup) mark_started(now);
}

std::optional<instant> gate::due(probe_kind kind) const {
  if (!is_active(kind)) return std::nullopt;
  return workers_.at(std::to_underlying(kind)).next_attempt;
}

void gate::record(probe_kind kind, const outcome& found, instant now) {
  if (!is_active(kind)) return;
  schedule(kind, now);

  const bool passed = found.result == grade::success;
  // The failure that kills the container is the one to show, so none replaces it.
  if (!passed && !fatal_) {
    results_.failure = cat(k8s::name_of(kind), " probe: ", found.message);
    results_.output = found.output;
  }
  if (found.result == grade::error) return;
  // Each change of the results is stored, and a warning's text may differ at every attempt.
  if (!found.warning.empty() && !std::exchange(worker_of(kind).has_warned, true))
    results_.warning = cat(probe_type_of(kind), " probe warning: ", found.warning);

  const bool reached_threshold = count_towards_threshold(kind, found.result);
  if (!reached_threshold) return;
  if (kind == probe_kind::readiness) {
    set_ready(passed);
  } else if (!passed) {
    fatal_ = kind;
  } else if (kind == probe_kind::startup) {
    mark_started(now);
  }
}

gate::worker& gate::worker_of(probe_kind kind) { return workers_.at(std::to_underlying(kind)); }

bool gate::is_active(probe_kind kind) const {
  if (!probes_.of(kind)) return false;
  // Readiness goes on while a container that has failed is being stopped.
  if (kind == probe_kind::readiness) return results_.started;
  if (fatal_) return false;
  if (kind == probe_kind::startup) return !results_.started;
  return results_.started;
}

/// Ticks come a whole number of periods after the container's start, and the initial delay skips the early ones.
void gate::schedule(probe_kind kind, instant now) {
  const auto& probe = probes_.of(kind);
  if (!probe) return;
  const duration period = seconds(std::max(probe->period, 1));
  const duration initial_delay = seconds(probe->initial_delay);
  const duration age = std::max<duration>(now - container_start_, 0s);

  const auto first_tick_after_now = (age / period) + 1;
  const auto first_tick_after_delay = (initial_delay + period - 1ns) / period;
  const auto tick = std::max(first_tick_after_now, first_tick_after_delay);
  worker_of(kind).next_attempt = container_start_ + tick * period;
}

bool gate::count_towards_threshold(probe_kind kind, grade result) {
  const auto& probe = *probes_.of(kind);
  const int threshold = result == grade::success ? probe.success_threshold : probe.failure_threshold;

  auto& self = worker_of(kind);
  if (result != self.last_result) self.consecutive = 0;
  if (self.consecutive < threshold) ++self.consecutive;
  self.last_result = result;
  return self.consecutive >= threshold;
}

void gate::mark_started(instant now) {
  results_.started = true;
  schedule(probe_kind::liveness, now);
  if (!probes_.readiness) {
    set_ready(true);
    return;
  }
  // Readiness does not wait for its tick.
  const instant end_of_delay = container_start_ + seconds(probes_.readiness->initial_delay);
  worker_of(probe_kind::readiness).next_attempt = std::max(now, end_of_delay);
}

void gate::set_ready(bool ready) {
  results_.ready = ready;
  if (ready) results_.was_ready = true;
}

}  // namespace interlink::probe
