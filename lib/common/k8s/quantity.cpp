#include "common/k8s/quantity.hpp"

#include <algorithm>
#include <string>

#include "common/util/text.hpp"

namespace interlink::k8s {
namespace {

struct scale {
  int decimal_exponent = 0;
  std::size_t binary_steps = 0;  // factors of 1024
};

std::optional<scale> read_suffix(std::string_view suffix) {
  if (suffix.empty()) return scale{};
  if (const auto step = std::string_view("KMGTPE").find(suffix[0]);
      step != std::string_view::npos && suffix.substr(1) == "i") {
    return scale{.binary_steps = step + 1};
  }
  if (suffix.size() == 1) {
    const auto step = std::string_view("num kMGTPE").find(suffix[0]);
    if (step == std::string_view::npos || suffix == " ") return std::nullopt;
    return scale{.decimal_exponent = (static_cast<int>(step) - 3) * 3};
  }
  if (suffix[0] != 'e' && suffix[0] != 'E') return std::nullopt;
  const auto exponent = to_number<int>(suffix.substr(suffix[1] == '+' && !suffix.contains('-') ? 2 : 1));
  if (!exponent) return std::nullopt;
  return scale{.decimal_exponent = std::clamp(*exponent, -1000, 1000)};
}

/// Long multiplication, so that no number of digits loses precision.
void multiply_by_1024(std::string& digits) {
  int carry = 0;
  for (auto at = digits.size(); at-- > 0; carry /= 10) {
    carry += (digits[at] - '0') * 1024;
    digits[at] = static_cast<char>('0' + (carry % 10));
  }
  digits.insert(0, std::to_string(carry));
}

}  // namespace

std::optional<quantity> quantity::parse(std::string_view text) {
  if (text.size() > 128) return std::nullopt;
  const bool negative = text.starts_with('-');
  if (negative || text.starts_with('+')) text.remove_prefix(1);
  auto fraction = text.substr(0, text.find_first_not_of("0123456789."));
  const auto scaled = read_suffix(text.substr(fraction.size()));
  const auto whole = take_until(fraction, '.');
  auto digits = cat(whole, fraction);
  if (!scaled || digits.empty() || fraction.contains('.')) return std::nullopt;

  for (std::size_t step = 0; step < scaled->binary_steps; ++step) multiply_by_1024(digits);
  const int shift = scaled->decimal_exponent + 9 - static_cast<int>(fraction.size());
  digits.append(static_cast<std::size_t>(std::max(shift, 0)), '0');
  const auto kept = digits.size() - std::min(digits.size(), static_cast<std::size_t>(std::max(-shift, 0)));
  wide billionths = 0;
  for (const char digit : digits.substr(0, kept)) billionths = std::min(largest, (billionths * 10) + (digit - '0'));
  if (digits.find_first_not_of('0', kept) != std::string::npos) ++billionths;
  if (negative && billionths > 0) return std::nullopt;
  return quantity(billionths);
}

std::int64_t quantity::ceil(std::int64_t unit) const {
  return static_cast<std::int64_t>((billionths_ + (unit * billion) - 1) / (unit * billion));
}

std::int64_t quantity::floor(std::int64_t unit) const {
  return static_cast<std::int64_t>(billionths_ / (unit * billion));
}

quantity operator+(quantity left, quantity right) { return quantity(left.billionths_ + right.billionths_); }

}  // namespace interlink::k8s
