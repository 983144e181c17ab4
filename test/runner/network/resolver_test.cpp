#include "runner/network/resolver.hpp"

#include <set>

#include "runner/gateway/addresses.hpp"
#include "support/property.hpp"

using namespace interlink;

namespace {

/// Text that is often a line of resolv.conf, and often nearly one.
std::string any_resolv_conf() {
  const strings words{"\nnameserver", "\nsearch",  "\ndomain",    "\noptions", "127.0.0.53", "::1", "0.0.0.0",
                      "192.0.2.1",    "192.0.2.2", "2001:db8::1", "a.test",    "b.test",     ".",   "ndots:1",
                      "ndots:2",      "rotate",    "#",           ";",         "\t",         "\r",  "\n"};
  return join(*rc::gen::container<strings>(rc::gen::elementOf(words)), " ");
}

}  // namespace

TEST_CASE("resolv.conf is read as glibc reads it") {
  const auto config = runner::parse_resolv_conf(
      "# nameserver 192.0.2.9\nnameserver 192.0.2.1 # first\nnameserver\tfe80::1\r\nnameserver resolver\n"
      "search a.test b.test\ndomain c.test\noptions ndots:1 rotate\noptions ndots:2\nsortlist 10.0.0.0\nnameserver");
  CHECK(runner::write_resolv_conf(config) ==
        "search c.test\nnameserver 192.0.2.1\nnameserver fe80::1\noptions rotate ndots:2\n");
  CHECK(runner::write_resolv_conf(runner::parse_resolv_conf("search .\n")) == "nameserver 127.0.0.1\n");
}

TEST_CASE("the gateway stands in for the machine's first local name server, at its place in the list") {
  const k8s::dns_config machines{.nameservers = {"192.0.2.1", "127.0.0.53", "::1", "192.0.2.2"}};
  CHECK(runner::local_nameserver(machines).value().to_string() == "127.0.0.53");
  CHECK(runner::seen_through_gateway(machines).nameservers == strings{"192.0.2.1", gateway::ipv4_gateway, "192.0.2.2"});
  CHECK_FALSE(runner::local_nameserver({.nameservers = {"192.0.2.1"}}));
}

TEST_CASE("a pod's settings follow the machine's or replace them, within the resolver's limits") {
  const auto machines = runner::parse_resolv_conf("nameserver 192.0.2.1\nsearch a.test\noptions ndots:1 edns0");
  plan::dns_settings pods{.added = {.nameservers = {"192.0.2.2", "192.0.2.1", "192.0.2.3", "192.0.2.4"},
                                    .searches = {"b.test", "a.test"},
                                    .options = {"ndots:5"}}};
  CHECK(runner::with_pods_settings(machines, std::nullopt) == machines);
  CHECK(runner::with_pods_settings(machines, pods) ==
        k8s::dns_config{.nameservers = {"192.0.2.1", "192.0.2.2", "192.0.2.3"},
                        .searches = {"a.test", "b.test"},
                        .options = {"edns0", "ndots:5"}});
  pods.replaces_machines = true;
  pods.added.nameservers.pop_back();
  CHECK(runner::with_pods_settings(machines, pods) == pods.added);

  for (const auto& [name_size, kept] : {std::pair{1UZ, 32UZ}, std::pair{198UZ, 10UZ}}) {
    pods.added.searches.clear();
    for (int number = 10; number < 50; ++number)
      pods.added.searches.push_back(cat(std::string(name_size, 'x'), number));
    CHECK(runner::with_pods_settings(machines, pods).searches.size() == kept);
  }
}

TEST_CASE("any resolv.conf gives the pod one that reads back the same, with servers that it can reach") {
  for_all(
      [] {
        const auto machines = runner::parse_resolv_conf(any_resolv_conf());
        const auto pods = runner::with_pods_settings(runner::seen_through_gateway(machines), std::nullopt);
        RC_ASSERT(bool(runner::parse_resolv_conf(runner::write_resolv_conf(pods)) == pods));
        RC_ASSERT(!pods.nameservers.empty() && pods.nameservers.size() <= 3U);
        RC_ASSERT(std::set(pods.nameservers.begin(), pods.nameservers.end()).size() == pods.nameservers.size());

        const gateway::address_plan addresses("192.0.2.10", {}, runner::local_nameserver(machines));
        for (const auto& each : pods.nameservers)
          RC_ASSERT(addresses.outside_destination({net::parse_address(each).value(), gateway::dns_port}).has_value());
      },
      1000);
}
