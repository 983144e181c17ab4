#include "common/net/rules.hpp"

#include <algorithm>

#include "common/util/ip_range.hpp"

namespace interlink::net {

bool contains(const ip_block& block, const address& host) {
  const auto text = host.to_string();
  const auto is_inside = [&](const std::string& cidr) {
    const bool is_same_version = cidr.contains(':') == host.is_v6();
    const auto range = ip_range::parse(cidr);
    return is_same_version && range && range->contains(text);
  };
  return is_inside(block.cidr) && std::ranges::none_of(block.except, is_inside);
}

bool contains(const port_range& ports, protocol transport, std::uint16_t port) {
  return transport == (ports.udp ? protocol::udp : protocol::tcp) && port >= ports.first && port <= ports.last;
}

bool allows(const allow_list& rules, const address& peer, protocol transport, std::uint16_t port) {
  const auto has_peer = [&](const ip_block& block) { return contains(block, peer); };
  const auto has_port = [&](const port_range& ports) { return contains(ports, transport, port); };
  const auto matches = [&](const rule& each) {
    const bool port_matches = each.ports.empty() || std::ranges::any_of(each.ports, has_port);
    return port_matches && (each.peers.empty() || std::ranges::any_of(each.peers, has_peer));
  };
  return !rules || std::ranges::any_of(*rules, matches);
}

}  // namespace interlink::net
