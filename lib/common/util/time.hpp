#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace interlink {

using namespace std::chrono_literals;

using duration = std::chrono::nanoseconds;
/// For deadlines and periods, which must not follow a step of the machine's clock.
using instant = std::chrono::steady_clock::time_point;
/// Nanoseconds since 1970, for times that are stored or reported.
using timestamp = std::int64_t;

inline constexpr timestamp one_second = 1'000'000'000;

inline instant steady_now() { return std::chrono::steady_clock::now(); }
inline timestamp wall_now() { return duration(std::chrono::system_clock::now().time_since_epoch()).count(); }

/// RFC 3339 in UTC, in whole seconds.
std::string format_time(timestamp time);
/// RFC 3339 in UTC, with nine fractional digits.
std::string format_precise_time(timestamp time);
/// Reads RFC 3339. Times before 1970 become 0, and those past the type's range its maximum.
std::optional<timestamp> parse_time(std::string_view text);

}  // namespace interlink
