#pragma once

#include "common/link/messages.hpp"
#include "runner/shim/protocol.hpp"

namespace interlink::runner {

/// Turns the shim's measurements of one run into the counters and the CPU rate of the kubelet's stats.
class container_stats {
 public:
  explicit container_stats(instant started = {}) : sampled_at_(started) {}

  /// The name and the start time are left for the caller to fill.
  link::container_usage add_sample(const shim::response& measured, instant now);

 private:
  link::container_usage sample_;  // from which the next rate is counted
  instant sampled_at_;
};

}  // namespace interlink::runner
