#pragma once

#include <boost/describe/class.hpp>

#include "common/net/packet.hpp"
#include "common/util/text.hpp"

/// The part of NetworkPolicy that needs no knowledge of the cluster's pods: addresses and numbered ports.
namespace interlink::net {

struct ip_block {
  std::string cidr;
  strings except;
  bool operator==(const ip_block&) const = default;
};
BOOST_DESCRIBE_STRUCT(ip_block, (), (cidr, except))

struct port_range {
  bool udp = false;
  std::uint16_t first = 0;
  std::uint16_t last = 0;
  bool operator==(const port_range&) const = default;
};
BOOST_DESCRIBE_STRUCT(port_range, (), (udp, first, last))

struct rule {
  std::vector<ip_block> peers;    // none: every address
  std::vector<port_range> ports;  // none: every port, and ping
  bool operator==(const rule&) const = default;
};
BOOST_DESCRIBE_STRUCT(rule, (), (peers, ports))

/// For one direction. A pod that no policy isolates has no list, and an empty one allows nothing.
using allow_list = std::optional<std::vector<rule>>;

bool contains(const ip_block& block, const address& host);
bool contains(const port_range& ports, protocol transport, std::uint16_t port);
/// `peer` is the other end, and `port` that of the end which is called.
bool allows(const allow_list& rules, const address& peer, protocol transport, std::uint16_t port);

}  // namespace interlink::net
