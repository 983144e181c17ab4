#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>

#include "base/time.hpp"

/// The process's Prometheus series. Label values come from fixed sets, so their number is bounded.
namespace interlink::metrics {

struct family {
  std::string_view name;
  std::string_view help;
};

class histogram {
 public:
  void observe(duration taken);
  void render(std::string& out, std::string_view name, std::string_view labels) const;

 private:
  static constexpr std::array<duration, 12> bounds{100us, 500us, 1ms, 5ms, 10ms, 50ms, 100ms, 500ms, 1s, 5s, 10s, 60s};
  std::array<std::uint64_t, bounds.size() + 1> counts_{};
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
