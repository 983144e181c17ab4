#include "common/util/metrics.hpp"

#include <algorithm>
#include <map>

#include "common/util/text.hpp"

namespace interlink::metrics {
namespace {

struct gauge_value {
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

std::string format_labels(std::initializer_list<label> labels) {
  strings pairs;
  for (const auto& [name, value] : labels) {
    auto escaped = replace_all(value, "\\", "\\\\");
    escaped = replace_all(escaped, "\"", "\\\"");
    escaped = replace_all(escaped, "\n", "\\n");
    pairs.push_back(cat(name, "=\"", escaped, "\""));
  }
  return join(pairs, ",");
}

family_writer::family_writer(const family& kind, type series_type) : name_(kind.name) {
  constexpr std::array type_names{"counter", "gauge", "histogram"};
  const auto* const type_name = type_names.at(static_cast<std::size_t>(series_type));
  text_ = cat("# HELP ", name_, " ", kind.help, "\n# TYPE ", name_, " ", type_name, "\n");
}

void family_writer::add(std::string_view labels, std::string_view value, std::optional<timestamp> measured) {
  constexpr timestamp one_millisecond = one_second / 1000;
  if (!measured) return add_suffixed("", labels, value);
  add_suffixed("", labels, cat(value, " ", *measured / one_millisecond));
}

void family_writer::add(std::string_view labels, std::uint64_t value, std::optional<timestamp> measured) {
  add(labels, cat(value), measured);
}

void family_writer::add_suffixed(std::string_view suffix, std::string_view labels, std::string_view value) {
  text_ += cat(name_, suffix, braced(labels), " ", value, "\n");
}

void histogram::observe(duration taken) {
  ++counts_.at(static_cast<std::size_t>(std::ranges::lower_bound(*bounds_, taken) - bounds_->begin()));
  sum_ += taken;
}

void histogram::write_to(family_writer& out, std::string_view labels) const {
  const auto* const separator = labels.empty() ? "" : ",";
  std::uint64_t total = 0;
  for (std::size_t bucket = 0; bucket < counts_.size(); ++bucket) {
    total += counts_.at(bucket);
    const auto bound = bucket < bounds_->size() ? in_seconds(bounds_->at(bucket)) : "+Inf";
    out.add_suffixed("_bucket", cat(labels, separator, format_labels({{"le", bound}})), cat(total));
  }
  out.add_suffixed("_sum", labels, in_seconds(sum_));
  out.add_suffixed("_count", labels, cat(total));
}

histogram& latency(const family& kind, std::string_view labels) {
  return find_series(kind, labels, histogram(*kind.bounds));
}

std::uint64_t& counter(const family& kind, std::string_view labels) { return find_series<std::uint64_t>(kind, labels); }

std::uint64_t& gauge(const family& kind) { return find_series<gauge_value>(kind, {}).value; }

std::string heading(const family& kind, std::string_view type) {
  return cat("# HELP ", kind.name, " ", kind.help, "\n# TYPE ", kind.name, " ", type, "\n");
}

std::string render() {
  std::string out;
  for (const auto& [name, set] : registry<std::uint64_t>()) {
    family_writer writer(set.kind, type::counter);
    for (const auto& [labels, count] : set.by_labels) writer.add(labels, count);
    out += writer.text();
  }
  for (const auto& [name, set] : registry<gauge_value>()) {
    family_writer writer(set.kind, type::gauge);
    for (const auto& [labels, series] : set.by_labels) writer.add(labels, series.value);
    out += writer.text();
  }
  for (const auto& [name, set] : registry<histogram>()) {
    family_writer writer(set.kind, type::histogram);
    for (const auto& [labels, series] : set.by_labels) series.write_to(writer, labels);
    out += writer.text();
  }
  return out;
}

}  // namespace interlink::metrics
