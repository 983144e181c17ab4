#include "common/util/time.hpp"

#include <algorithm>
#include <array>
#include <ctime>
#include <limits>

#include "common/util/text.hpp"

namespace interlink {

std::string format_time(timestamp time) {
  const std::time_t seconds = time / one_second;
  std::tm parts{};
  gmtime_r(&seconds, &parts);
  std::array<char, 32> text{};
  return {text.data(), std::strftime(text.data(), text.size(), "%FT%TZ", &parts)};
}

std::string format_precise_time(timestamp time) {
  auto text = format_time(time);
  auto fraction = std::to_string(one_second + (std::max<timestamp>(time, 0) % one_second));
  fraction[0] = '.';
  return text.insert(text.size() - 1, fraction);
}

std::optional<timestamp> parse_time(std::string_view text) {
  std::tm parts{};
  const std::string head(text.substr(0, 19));
  const char* end = strptime(head.c_str(), "%Y-%m-%dT%H:%M:%S", &parts);
  if (head.size() != 19 || end != head.c_str() + head.size()) return std::nullopt;
  text.remove_prefix(head.size());

  timestamp fraction = 0;
  if (text.starts_with('.')) {
    const auto digits = text.substr(1, text.find_first_not_of("0123456789", 1) - 1);
    if (digits.empty()) return std::nullopt;
    fraction = to_number(cat(digits, "000000000").substr(0, 9)).value_or(0);
    text.remove_prefix(digits.size() + 1);
  }

  std::int64_t seconds = timegm(&parts);
  if (text != "Z") {
    if (text.size() != 6 || (text[0] != '+' && text[0] != '-') || text[3] != ':') return std::nullopt;
    const auto hours = to_number<std::uint8_t>(text.substr(1, 2));
    const auto minutes = to_number<std::uint8_t>(text.substr(4));
    if (!hours || !minutes) return std::nullopt;
    seconds += (text[0] == '+' ? -60L : 60L) * (*hours * 60 + *minutes);
  }
  constexpr auto latest = std::numeric_limits<timestamp>::max();
  if (seconds < 0) return 0;
  return seconds >= latest / one_second ? latest : (seconds * one_second) + fraction;
}

}  // namespace interlink
