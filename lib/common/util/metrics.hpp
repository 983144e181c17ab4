#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>

#include "common/util/time.hpp"

/// The process's Prometheus series. Label values come from fixed sets, so their number is bounded.
namespace interlink::metrics {

using bucket_bounds = std::array<duration, 12>;
inline constexpr bucket_bounds for_calls{100us, 500us, 1ms, 5ms, 10ms, 50ms, 100ms, 500ms, 1s, 5s, 10s, 60s};
inline constexpr bucket_bounds for_waits{1s, 3s, 10s, 30s, 1min, 2min, 5min, 15min, 30min, 1h, 4h, 24h};

struct family {
  std::string_view name;
  std::string_view help;
  const bucket_bounds* bounds = &for_calls;  // if it is a histogram
};

class histogram {
 public:
  explicit histogram(const bucket_bounds& bounds) : bounds_(&bounds) {}

  void observe(duration taken);
  void render(std::string& out, std::string_view name, std::string_view labels) const;

 private:
  const bucket_bounds* bounds_;
  std::array<std::uint64_t, bucket_bounds().size() + 1> counts_{};
  duration sum_{};
};

/// The series of `kind` with these labels, such as `tool="condor_q"`. The reference stays valid.
histogram& latency(const family& kind, std::string_view labels = {});
std::uint64_t& counter(const family& kind, std::string_view labels = {});
std::uint64_t& gauge(const family& kind);

/// The HELP and TYPE lines of a family.
std::string heading(const family& kind, std::string_view type);
/// Every series, in the text exposition format.
std::string render();

}  // namespace interlink::metrics
