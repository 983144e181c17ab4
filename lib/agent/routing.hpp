#pragma once

#include <set>

#include "agent/nodes.hpp"

/// Which pools a node routes, and which devices it no longer needs. No IO.
namespace interlink::agent {

/// Each takes a device, a link and its queue. The youngest Nodes beyond this are refused.
inline constexpr std::size_t max_pools = 32;

/// The TUN device for a pool. Every release must choose the same, since a device outlives its agent.
std::string device_name(std::string_view pool_name);

/// An IPv4 route of the machine's main table.
struct machine_route {
  net::ipv4_range range;
  std::string interface;
  std::uint32_t gateway = 0;  // 0: none
  std::uint32_t source = 0;   // 0: none
  bool operator==(const machine_route&) const = default;
};

/// The route that a pool's device has when all is well.
machine_route route_for(const pool& routed, const own_node& node);

struct routing_input {
  own_node node;
  std::vector<pool> pools;
  strings unreadable_pools;  // whose devices stay as they are
  std::string only_pool;     // if set, other pools' devices may be another agent's
  std::vector<machine_route> routes;
  std::vector<net::address> addresses;  // of the machine's interfaces
};

struct routing_plan {
  std::vector<pool> routed;
  string_map refused;  // why, by the pool's name
  /// They have a route that is no longer wanted. One of a `routed` pool is then made anew.
  std::set<std::string> stale_devices;
};

/// Of two pools that overlap, the older Node wins, so that all agents agree.
routing_plan plan_routing(routing_input input);

}  // namespace interlink::agent
