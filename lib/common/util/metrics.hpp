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

/// The name and description that a metric's series share.
struct family {
  std::string_view name;
  std::string_view help;
  const bucket_bounds* bounds = &for_calls;  // if it is a histogram
};

enum class type : std::uint8_t { counter, gauge, histogram };

/// A Prometheus label, with its value not yet escaped.
struct label {
  std::string_view name;
  std::string_view value;
};

/// Such as `namespace="a",pod="b"`, with the values escaped.
std::string format_labels(std::initializer_list<label> labels);

/// Writes one family in Prometheus' text exposition format. For values that are computed at each scrape.
class family_writer {
 public:
  family_writer(const family& kind, type series_type);

  /// One sample. `labels` come from `format_labels`, and `measured` is for a value that is older than the scrape.
  void add(std::string_view labels, std::string_view value, std::optional<timestamp> measured = {});
  void add(std::string_view labels, std::uint64_t value, std::optional<timestamp> measured = {});
  /// A sample whose name is the family's with a suffix, such as a histogram's `_sum`.
  void add_suffixed(std::string_view suffix, std::string_view labels, std::string_view value);

  [[nodiscard]] const std::string& text() const { return text_; }

 private:
  std::string name_;
  std::string text_;
};

/// Counts durations by bucket.
class histogram {
 public:
  explicit histogram(const bucket_bounds& bounds) : bounds_(&bounds) {}

  void observe(duration taken);
  void write_to(family_writer& out, std::string_view labels) const;

 private:
  const bucket_bounds* bounds_;
  std::array<std::uint64_t, bucket_bounds().size() + 1> counts_{};  // not cumulative; the last is +Inf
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
