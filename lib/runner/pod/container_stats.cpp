#include "runner/pod/container_stats.hpp"

namespace interlink::runner {

link::container_usage container_stats::add_sample(const shim::response& measured, instant now) {
  // A rate over a shorter time would show the clock's ticks.
  constexpr duration min_rate_period = 1s;

  auto usage = sample_;
  usage.memory_bytes = measured.memory_bytes;
  // A process that ends while they are counted can be missed, and a counter must not fall.
  usage.cpu_nanoseconds = std::max<std::uint64_t>(measured.cpu_nanoseconds, sample_.cpu_nanoseconds);
  const std::chrono::duration<double> period = now - sampled_at_;
  if (period < min_rate_period) return usage;

  const auto spent = static_cast<double>(usage.cpu_nanoseconds - sample_.cpu_nanoseconds);
  usage.cpu_nanocores = static_cast<std::uint64_t>(spent / period.count());
  sample_ = usage;
  sampled_at_ = now;
  return usage;
}

}  // namespace interlink::runner
