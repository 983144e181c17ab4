#pragma once

#include "common/http_client/url.hpp"
#include "common/net/ranges.hpp"
#include "common/packet_link/discovery.hpp"
#include "common/util/json.hpp"

/// The network agent, which joins one real node of the cluster to the pods of the pools.
namespace interlink::agent {

/// Where a daemon takes packet links, and which certificates to trust there.
struct link_target {
  http_client::url url;
  std::string certificate;  // the daemon's own, trusted under any name
  std::string authorities;  // empty: the machine's
  bool operator==(const link_target&) const = default;
};

/// What a daemon's Node says of its pods' network.
struct pool {
  std::string name;     // the Node's
  std::string created;  // RFC 3339 in UTC, which sorts as text
  net::ipv4_range range;
  link_target target;
  bool operator==(const pool&) const = default;
};

/// Fails with `fault::newer_format` for a version of the annotation that this release does not know.
result<pool> read_pool(const field& node);

/// The Node that the agent runs on. Only IPv4 counts.
struct own_node {
  net::address internal_ip;
  std::vector<net::ipv4_range> ranges;  // its addresses and podCIDRs
  bool operator==(const own_node&) const = default;
};

result<own_node> read_own_node(const field& node);

}  // namespace interlink::agent
