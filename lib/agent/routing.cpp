#include "agent/routing.hpp"

#include <algorithm>
#include <format>

namespace interlink::agent {
namespace {

constexpr std::string_view device_prefix = "htcondor";
/// The most that Linux allows.
constexpr std::size_t device_name_size = 15;

bool is_agents_device(std::string_view name) {
  return name.size() == device_name_size && name.starts_with(device_prefix);
}

/// What the range would take from the node. A wider route, such as the default one, is meant to have exceptions.
std::optional<std::string> overlap_with_node(const net::ipv4_range& range, const routing_input& input) {
  for (const auto& own : input.node.ranges) {
    if (range.overlaps(own)) return cat("this node's ", own.text());
  }
  for (const auto& host : input.addresses) {
    if (host.is_v4() && range.contains(net::number_of(host))) return cat("this machine's address ", host.to_string());
  }
  for (const auto& route : input.routes) {
    if (is_agents_device(route.interface)) continue;
    const bool is_inside = route.range.prefix >= range.prefix && range.contains(route.range.first);
    if (is_inside) return cat("this machine's route to ", route.range.text());
    if (route.gateway != 0 && range.contains(route.gateway))
      return cat("this machine's gateway ", net::address_from_number(route.gateway).to_string());
  }
  return std::nullopt;
}

std::optional<std::string> overlap_with_pools(const net::ipv4_range& range, const std::vector<pool>& pools) {
  for (const auto& other : pools) {
    if (range.overlaps(other.range)) return cat(other.range.text(), " of the pool ", other.name);
  }
  return std::nullopt;
}

bool is_stale(const machine_route& route, const std::vector<pool>& routed, const routing_input& input) {
  if (!is_agents_device(route.interface)) return false;
  const auto has_this_device = [&](const std::string& name) { return device_name(name) == route.interface; };
  const auto owner = std::ranges::find_if(routed, has_this_device, &pool::name);
  if (owner != routed.end()) return route != route_for(*owner, input.node);
  // As when a pool has been installed again under another name.
  if (overlap_with_pools(route.range, routed)) return true;
  if (std::ranges::any_of(input.unreadable_pools, has_this_device)) return false;
  return input.only_pool.empty() || has_this_device(input.only_pool);
}

}  // namespace

std::string device_name(std::string_view pool_name) {
  constexpr std::uint64_t seven_digits = 0xfffffff;
  return std::format("{}{:07x}", device_prefix, stable_hash(pool_name) & seven_digits);
}

machine_route route_for(const pool& routed, const own_node& node) {
  return {.range = routed.range, .interface = device_name(routed.name), .source = net::number_of(node.internal_ip)};
}

routing_plan plan_routing(routing_input input) {
  std::ranges::sort(input.pools, {}, [](const pool& each) { return std::tie(each.created, each.name); });
  routing_plan plan;
  for (const auto& each : input.pools) {
    auto overlap = overlap_with_node(each.range, input);
    if (!overlap) overlap = overlap_with_pools(each.range, plan.routed);
    if (overlap) {
      plan.refused[each.name] = cat("its range ", each.range.text(), " overlaps ", *overlap);
    } else if (plan.routed.size() == max_pools) {
      plan.refused[each.name] = cat("this node routes ", max_pools, " pools already");
    } else {
      plan.routed.push_back(each);
    }
  }
  for (const auto& route : input.routes) {
    if (is_stale(route, plan.routed, input)) plan.stale_devices.insert(route.interface);
  }
  return plan;
}

}  // namespace interlink::agent
