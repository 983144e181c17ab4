#include "common/net/ranges.hpp"

#include <algorithm>

namespace interlink::net {
namespace {

std::uint32_t host_mask(std::uint8_t prefix) { return static_cast<std::uint32_t>(std::uint64_t{UINT32_MAX} >> prefix); }

/// Whether the two together are the range of twice their size.
bool are_halves(const ipv4_range& low, const ipv4_range& high) {
  if (low.prefix != high.prefix || low.prefix == 0) return false;
  return ipv4_range::around(low.first, low.prefix - 1) == ipv4_range::around(high.first, high.prefix - 1);
}

}  // namespace

std::uint32_t number_of(const address& host) { return host.is_v4() ? host.to_v4().to_uint() : 0; }

address address_from_number(std::uint32_t number) { return boost::asio::ip::address_v4(number); }

std::optional<ipv4_range> ipv4_range::parse(std::string_view text) {
  if (has_control_characters(text)) return std::nullopt;
  const bool has_prefix = text.contains('/');
  const auto host = parse_address(std::string(take_until(text, '/')));
  const auto prefix = has_prefix ? to_number<std::uint8_t>(text) : std::uint8_t{32};
  if (!host || !host->is_v4() || !prefix || *prefix > 32) return std::nullopt;
  return around(number_of(*host), *prefix);
}

ipv4_range ipv4_range::around(std::uint32_t host, std::uint8_t prefix) { return {host & ~host_mask(prefix), prefix}; }

std::uint32_t ipv4_range::last() const { return first | host_mask(prefix); }

std::string ipv4_range::text() const { return cat(address_from_number(first).to_string(), "/", int{prefix}); }

std::vector<ipv4_range> merged(std::vector<ipv4_range> ranges) {
  std::ranges::sort(ranges);
  std::vector<ipv4_range> fewest;
  for (auto range : ranges) {
    if (!fewest.empty() && fewest.back().contains(range.first)) continue;
    while (!fewest.empty() && are_halves(fewest.back(), range)) {
      range = ipv4_range::around(range.first, range.prefix - 1);
      fewest.pop_back();
    }
    fewest.push_back(range);
  }
  return fewest;
}

bool contains(const std::vector<ipv4_range>& ranges, const address& host) {
  if (!host.is_v4()) return false;
  const auto after = std::ranges::upper_bound(ranges, number_of(host), {}, &ipv4_range::first);
  return after != ranges.begin() && std::prev(after)->contains(number_of(host));
}

}  // namespace interlink::net
