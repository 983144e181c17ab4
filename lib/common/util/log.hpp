#pragma once

#include <cstdint>
#include <string_view>

#include "common/util/text.hpp"

namespace interlink::log {

enum class level : std::uint8_t { debug, info, warning, error };

/// Until a sink is set, lines go to stderr as they are.
void set_sink(void (*sink)(level, std::string_view));
void set_threshold(level lowest);
bool enabled(level severity);
void write(level severity, std::string_view line);

void debug(const auto&... parts) {
  if (enabled(level::debug)) write(level::debug, cat(parts...));
}
void info(const auto&... parts) { write(level::info, cat(parts...)); }
void warning(const auto&... parts) { write(level::warning, cat(parts...)); }
void error(const auto&... parts) { write(level::error, cat(parts...)); }

}  // namespace interlink::log
