#pragma once

#include "common/net/address.hpp"
#include "common/util/text.hpp"

namespace interlink::net {

/// An IPv4 address as a number, for tables. It is 0 for an IPv6 one.
std::uint32_t number_of(const address& host);
address address_from_number(std::uint32_t number);

/// An IPv4 network.
struct ipv4_range {
  std::uint32_t first = 0;
  std::uint8_t prefix = 32;

  /// Reads CIDR notation; a bare address is a range of one. The host's bits are cleared.
  static std::optional<ipv4_range> parse(std::string_view text);
  /// The range of that size which has the address.
  static ipv4_range around(std::uint32_t host, std::uint8_t prefix);

  [[nodiscard]] std::uint32_t last() const;
  [[nodiscard]] bool contains(std::uint32_t host) const { return host >= first && host <= last(); }
  [[nodiscard]] bool overlaps(const ipv4_range& other) const { return contains(other.first) || other.contains(first); }
  [[nodiscard]] std::string text() const;
  auto operator<=>(const ipv4_range&) const = default;
};

/// The same addresses in the fewest ranges, sorted.
std::vector<ipv4_range> merged(std::vector<ipv4_range> ranges);
/// `ranges` must come from `merged`.
bool contains(const std::vector<ipv4_range>& ranges, const address& host);

}  // namespace interlink::net
