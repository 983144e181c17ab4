#pragma once

#include "common/util/metrics.hpp"
#include "common/util/text.hpp"

/// The value of a counter or gauge, given with its labels. 0 if there is no such series.
inline std::int64_t metric_value(std::string_view series) {
  for (const auto& line : interlink::split(interlink::metrics::render(), "\n")) {
    if (line.starts_with(interlink::cat(series, " ")))
      return interlink::to_number(line.substr(series.size() + 1)).value_or(0);
  }
  return 0;
}
