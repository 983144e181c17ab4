#include "runner/gateway/namespaces.hpp"

#include <fcntl.h>
#include <net/if.h>
#include <sched.h>

#include <future>

namespace interlink::gateway {
namespace {

constexpr std::uint8_t everything_is_local_table = 100;
constexpr std::uint8_t to_the_pod_table = 101;

using netlink::attribute;
using netlink::configurator;
using netlink::name_attribute;
using netlink::number_attribute;

result<> configure(const io::file& network, const std::function<void(configurator&)>& steps) {
  return run_in_network(network, [&] { return netlink::configure(steps); });
}

/// With one segment at most, the kernel splits what UDP_SEGMENT has joined before the gateway reads it.
netlink::veth_end link_end(const char* name) {
  return {.name = name, .mac = link_mac, .mtu = link_mtu, .gso_max_segs = 1};
}

result<io::file> make_network() {
  const auto make = []() -> result<io::file> {
    if (unshare(CLONE_NEWNET) != 0) return io::system_failure("make", "a network namespace");
    return io::open("/proc/thread-self/ns/net", O_RDONLY);
  };
  return std::async(std::launch::async, make).get();
}

void route_gateway(configurator& ip, const link_addresses& link) {
  const auto family = configurator::family(link.pod);
  const rtmsg local{
      .rtm_family = family, .rtm_table = everything_is_local_table, .rtm_scope = RT_SCOPE_HOST, .rtm_type = RTN_LOCAL};
  ip.add_default_route(local, "lo");
  ip.add_rule({.family = family, .table = everything_is_local_table}, 1,
              name_attribute(FRA_IIFNAME, gateway_interface));

  const rtmsg to_the_pod{
      .rtm_family = family, .rtm_table = to_the_pod_table, .rtm_scope = RT_SCOPE_LINK, .rtm_type = RTN_UNICAST};
  ip.add_default_route(to_the_pod, gateway_interface);
  ip.add_rule({.family = family, .table = to_the_pod_table}, 2, number_attribute(FRA_FWMARK, gateway_mark));
}

void route_pod(configurator& ip, const link_addresses& link) {
  ip.add_address(pod_interface, link.pod);
  const rtmsg route{.rtm_family = configurator::family(link.pod),
                    .rtm_table = RT_TABLE_MAIN,
                    .rtm_type = RTN_UNICAST,
                    .rtm_flags = RTNH_F_ONLINK};
  ip.add_default_route(route, pod_interface, attribute(RTA_GATEWAY, net::bytes_of(link.gateway)));
}

/// What the pod sends to the address that it shares with its machine goes to the gateway too, which knows whose port it
/// is. Otherwise the pod could not reach its neighbours on the machine, nor answer them.
void route_shared_address(configurator& ip, const net::address& shared) {
  const auto family = configurator::family(shared);
  ip.add_rule({.family = family, .table = RT_TABLE_LOCAL}, 2);
  ip.delete_rule(family, 0);
  const auto from_the_pod_itself = name_attribute(FRA_IIFNAME, "lo");
  ip.add_rule({.family = family, .dst_len = configurator::bits(shared), .table = RT_TABLE_MAIN}, 1,
              from_the_pod_itself + attribute(FRA_DST, net::bytes_of(shared)));
}

}  // namespace

result<> write_sysctl(const std::string& path, std::string_view value) {
  const auto file = io::open(path, O_WRONLY);
  if (!file) return std::unexpected(file.error());
  if (!file->write(value)) return io::system_failure("write", path);
  return {};
}

result<> switch_off_reverse_path_filter(strings interfaces) {
  interfaces.emplace_back("all");
  for (const auto& interface : interfaces) {
    const auto path = cat("/proc/sys/net/ipv4/conf/", interface, "/rp_filter");
    if (trim(io::read_file(path).value_or("")) == "0") continue;
    if (auto written = write_sysctl(path, "0"); !written) return written;
  }
  return {};
}

result<> run_in_network(const io::file& network, const std::function<result<>()>& work) {
  const auto join_and_work = [&]() -> result<> {
    if (setns(network.get(), CLONE_NEWNET) != 0) return io::system_failure("join", "a network namespace");
    return work();
  };
  return std::async(std::launch::async, join_and_work).get();
}

result<io::file> make_pod_network() {
  auto network = make_network();
  if (!network) return network;
  const auto configured = configure(*network, [](configurator& ip) { ip.bring_up("lo"); });
  if (!configured) return std::unexpected(configured.error());
  return network;
}

result<io::file> make_gateway_network(const io::file& pod_network, const address_plan& addresses) {
  auto network = make_network();
  if (!network) return network;
  const auto set_up_gateway = [&](configurator& ip) {
    ip.bring_up("lo");
    ip.add_veth(link_end(gateway_interface), link_end(pod_interface), pod_network);
    ip.bring_up(gateway_interface, IFF_NOARP);
    for (const auto& link : addresses.links()) route_gateway(ip, link);
  };
  const auto set_up_pod = [&](configurator& ip) {
    ip.bring_up(pod_interface, IFF_NOARP);
    for (const auto& link : addresses.links()) {
      route_pod(ip, link);
      if (addresses.is_shared(link.pod)) route_shared_address(ip, link.pod);
    }
  };
  auto done = configure(*network, set_up_gateway);
  // The filter would drop the pod's packets, since an unmarked answer has no route.
  if (done) done = run_in_network(*network, [] { return switch_off_reverse_path_filter({gateway_interface}); });
  if (done) done = configure(pod_network, set_up_pod);
  if (!done) return std::unexpected(done.error());
  return network;
}

}  // namespace interlink::gateway
