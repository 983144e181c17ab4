#include "common/util/metrics.hpp"

#include <algorithm>
#include <map>

#include "common/util/text.hpp"

namespace interlink::metrics {
namespace {

struct level {
  std::uint64_t value = 0;
};

template <class Series>
struct series_set {
  family kind;
  std::map<std::string, Series, std::less<>> by_labels;
};

template <class Series>
std::map<std::string_view, series_set<Series>>& registry() {
  static std::map<std::string_view, series_set<Series>> families;
  return families;
}

template <class Series>
Series& find_series(const family& kind, std::string_view labels, const Series& fresh = {}) {
  auto& set = registry<Series>()[kind.name];
  set.kind = kind;
  return set.by_labels.try_emplace(std::string(labels), fresh).first->second;
}

std::string in_seconds(duration time) {
  std::array<char, 40> digits{};
  const double seconds = std::chrono::duration<double>(time).count();
  return {digits.data(), std::to_chars(digits.begin(), digits.end(), seconds, std::chars_format::fixed).ptr};
}

std::string braced(std::string_view labels) { return labels.empty() ? "" : cat("{", labels, "}"); }

}  // namespace

void histogram::observe(duration taken) {
  ++counts_.at(static_cast<std::size_t>(std::ranges::lower_bound(*bounds_, taken) - bounds_->begin()));
  sum_ += taken;
}

void histogram::render(std::string& out, std::string_view name, std::string_view labels) const {
  std::uint64_t total = 0;
  for (std::size_t bucket = 0; bucket < counts_.size(); ++bucket) {
    total += counts_.at(bucket);
    const auto bound = bucket < bounds_->size() ? in_seconds(bounds_->at(bucket)) : "+Inf";
    out += cat(name, "_bucket{", labels, labels.empty() ? "" : ",", "le=\"", bound, "\"} ", total, "\n");
  }
  out += cat(name, "_sum", braced(labels), " ", in_seconds(sum_), "\n");
  out += cat(name, "_count", braced(labels), " ", total, "\n");
}

histogram& latency(const family& kind, std::string_view labels) {
  return find_series(kind, labels, histogram(*kind.bounds));
}

std::uint64_t& counter(const family& kind, std::string_view labels) { return find_series<std::uint64_t>(kind, labels); }

std::uint64_t& gauge(const family& kind) { return find_series<level>(kind, {}).value; }

std::string heading(const family& kind, std::string_view type) {
  return cat("# HELP ", kind.name, " ", kind.help, "\n# TYPE ", kind.name, " ", type, "\n");
}

std::string render() {
  std::string out;
  for (const auto& [name, set] : registry<std::uint64_t>()) {
    out += heading(set.kind, "counter");
    for (const auto& [labels, count] : set.by_labels) out += cat(name, braced(labels), " ", count, "\n");
  }
  for (const auto& [name, set] : registry<level>()) {
    out += heading(set.kind, "gauge");
    for (const auto& [labels, series] : set.by_labels) out += cat(name, braced(labels), " ", series.value, "\n");
  }
  for (const auto& [name, set] : registry<histogram>()) {
    out += heading(set.kind, "histogram");
    for (const auto& [labels, series] : set.by_labels) series.render(out, name, labels);
  }
  return out;
}

}  // namespace interlink::metrics
