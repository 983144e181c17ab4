#include "common/util/ip_range.hpp"

#include <arpa/inet.h>

#include "common/util/text.hpp"

namespace interlink {

std::optional<ip_range> ip_range::parse(std::string_view text) {
  if (has_control_characters(text)) return std::nullopt;
  const bool has_prefix = text.contains('/');
  const auto address = take_until(text, '/');
  const bool is_v6 = address.contains(':');
  const unsigned width = is_v6 ? 128 : 32;
  const auto prefix = has_prefix ? to_number<unsigned>(text) : width;
  ip_range range;
  if (!prefix || *prefix > width) return std::nullopt;
  if (inet_pton(AF_INET6, cat(is_v6 ? "" : "::ffff:", address).c_str(), range.bytes_.data()) != 1) return std::nullopt;
  range.prefix_ = *prefix + 128 - width;
  return range;
}

bool ip_range::contains(std::string_view address) const {
  const auto other = parse(address);
  if (!other) return false;
  for (unsigned bit = 0; bit < prefix_; ++bit) {
    if (((bytes_.at(bit / 8) ^ other->bytes_.at(bit / 8)) & (0x80U >> (bit % 8))) != 0) return false;
  }
  return true;
}

}  // namespace interlink
