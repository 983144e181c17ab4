#include "agent/routing.hpp"
#include "support/property.hpp"

using namespace interlink;

namespace {

net::ipv4_range cidr(std::string_view text) { return net::ipv4_range::parse(text).value(); }

agent::pool pool_at(std::string name, std::string_view range, std::string created = "") {
  return {.name = std::move(name), .created = std::move(created), .range = cidr(range)};
}

agent::routing_input worker_with(std::vector<agent::pool> pools) {
  return {.node = {net::parse_address("192.0.2.1").value(), {cidr("192.0.2.1"), cidr("10.244.1.0/24")}},
          .pools = std::move(pools),
          .routes = {{.range = cidr("0.0.0.0/0"), .interface = "eth0", .gateway = cidr("172.16.0.1").first},
                     {.range = cidr("10.0.0.0/8"), .interface = "eth1"},
                     {.range = cidr("10.244.2.0/24"), .interface = "flannel.1"}},
          .addresses = {net::parse_address("172.17.0.1").value(), net::parse_address("fd00::1").value()}};
}

}  // namespace

TEST_CASE("a pool's device has the name that earlier agents gave it") {
  CHECK(agent::device_name("htcondor") == "htcondor6d7c3b0");
  for_all([](const std::string& name) { RC_ASSERT(agent::device_name(name).size() == 15U); });
}

TEST_CASE("a range that would take an address or a route from the node is refused, with the reason") {
  const auto refusal = [](std::string_view range) {
    return agent::plan_routing(worker_with({pool_at("a", range)})).refused["a"];
  };
  CHECK(refusal("10.250.0.0/16").empty());
  CHECK(refusal("192.0.2.0/24") == "its range 192.0.2.0/24 overlaps this node's 192.0.2.1/32");
  CHECK(refusal("10.244.1.128/25").ends_with("this node's 10.244.1.0/24"));
  CHECK(refusal("172.17.0.0/16").ends_with("this machine's address 172.17.0.1"));
  CHECK(refusal("172.16.0.0/16").ends_with("this machine's gateway 172.16.0.1"));
  CHECK(refusal("10.244.2.0/24").ends_with("this machine's route to 10.244.2.0/24"));
}

TEST_CASE("of two pools that overlap the older is routed, and there is a bound on their number") {
  auto plan = agent::plan_routing(worker_with(
      {pool_at("a", "10.250.0.0/16", "2026-02-01T00:00:00Z"), pool_at("b", "10.250.1.0/24", "2026-01-01T00:00:00Z")}));
  CHECK(plan.refused == string_map{{"a", "its range 10.250.0.0/16 overlaps 10.250.1.0/24 of the pool b"}});

  auto many = worker_with({});
  for (std::size_t index = 0; index <= agent::max_pools; ++index)
    many.pools.push_back(pool_at(cat(index), cat("10.250.", index, ".0/24")));
  plan = agent::plan_routing(many);
  CHECK(plan.routed.size() == agent::max_pools);
  CHECK(plan.refused.size() == 1);
}

TEST_CASE("routed pools never overlap, whatever their order, and their own routes change nothing") {
  for_all([](const std::vector<std::pair<std::uint8_t, std::uint8_t>>& places) {
    auto input = worker_with({});
    for (const auto& [octet, bits] : places)
      input.pools.push_back(pool_at(cat(input.pools.size()), cat("10.244.", int{octet}, ".0/", 20 + (bits % 8))));
    const auto plan = agent::plan_routing(input);
    RC_ASSERT(plan.routed.size() + plan.refused.size() == places.size());
    for (const auto& each : plan.routed) {
      const auto overlaps = [&](const agent::pool& other) { return other.range.overlaps(each.range); };
      RC_ASSERT(std::ranges::count_if(plan.routed, overlaps) == 1);
      RC_ASSERT(!each.range.overlaps(cidr("10.244.1.0/24")));
      input.routes.push_back(agent::route_for(each, input.node));
    }
    std::ranges::reverse(input.pools);
    const auto again = agent::plan_routing(input);
    RC_ASSERT(again.routed == plan.routed && again.stale_devices.empty());
  });
}

TEST_CASE("a device is stale if its pool has gone or changed, unless it may be in use") {
  auto input = worker_with({pool_at("a", "10.250.0.0/16")});
  const auto is_stale = [&input](const agent::pool& earlier) {
    auto with_route = input;
    with_route.routes.push_back(agent::route_for(earlier, worker_with({}).node));
    const auto stale = agent::plan_routing(with_route).stale_devices;
    CHECK(stale.size() == stale.count(agent::device_name(earlier.name)));
    return !stale.empty();
  };
  CHECK_FALSE(is_stale(pool_at("a", "10.250.0.0/16")));
  CHECK(is_stale(pool_at("a", "10.251.0.0/16")));
  CHECK(is_stale(pool_at("gone", "10.251.0.0/16")));

  input.unreadable_pools = {"newer"};
  CHECK_FALSE(is_stale(pool_at("newer", "10.251.0.0/16")));

  input.only_pool = "a";
  CHECK_FALSE(is_stale(pool_at("another agent's", "10.251.0.0/16")));
  CHECK(is_stale(pool_at("renamed", "10.250.0.0/16")));

  input.node.internal_ip = net::parse_address("192.0.2.9").value();
  CHECK(is_stale(pool_at("a", "10.250.0.0/16")));
  input.pools.clear();
  CHECK(is_stale(pool_at("a", "10.250.0.0/16")));
}
