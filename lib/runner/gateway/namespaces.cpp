#include "runner/gateway/namespaces.hpp"

#include <fcntl.h>
#include <linux/fib_rules.h>
#include <linux/if_link.h>
#include <linux/rtnetlink.h>
#include <linux/veth.h>
#include <net/if.h>
#include <sched.h>

#include <future>

#include "runner/gateway/netlink.hpp"

namespace interlink::gateway {
namespace {

/// The most that a veth allows. No IPv4 datagram is then fragmented, and TCP moves as much at a time as on a loopback.
constexpr std::uint32_t link_mtu = 65535;
constexpr std::uint8_t everything_is_local_table = 100;
constexpr std::uint8_t to_the_pod_table = 101;

std::string number_attribute(std::uint16_t type, std::uint32_t value) { return attribute(type, raw_bytes(value)); }

std::string name_attribute(std::uint16_t type, std::string_view name) {
  return attribute(type, std::string(name) + '\0');
}

/// Changes the network namespace that it was made in, as `ip` would. After a failure it does nothing more.
class configurator {
 public:
  explicit configurator(netlink socket) : socket_(std::move(socket)) {}
  [[nodiscard]] const result<>& outcome() const { return outcome_; }

  void bring_up(const char* interface, unsigned more_flags = 0) {
    const ifinfomsg link{.ifi_flags = IFF_UP | more_flags, .ifi_change = IFF_UP | more_flags};
    send("bring up", interface, RTM_NEWLINK, 0, raw_bytes(link) + name_attribute(IFLA_IFNAME, interface));
  }

  void add_veth(const io::file& pod_network) {
    const auto end_named = [](const char* name) {
      // With one segment at most, the kernel splits what UDP_SEGMENT has joined before the gateway reads it.
      return raw_bytes(ifinfomsg{}) + name_attribute(IFLA_IFNAME, name) + number_attribute(IFLA_MTU, link_mtu) +
             attribute(IFLA_ADDRESS, raw_bytes(link_mac)) + number_attribute(IFLA_GSO_MAX_SEGS, 1);
    };
    const auto pods_end =
        end_named(pod_interface) + number_attribute(IFLA_NET_NS_FD, static_cast<std::uint32_t>(pod_network.get()));
    const auto kind =
        name_attribute(IFLA_INFO_KIND, "veth") + attribute(IFLA_INFO_DATA, attribute(VETH_INFO_PEER, pods_end));
    add("a veth", RTM_NEWLINK, end_named(gateway_interface) + attribute(IFLA_LINKINFO, kind));
  }

  void add_address(const char* interface, const net::address& host) {
    const auto bytes = net::bytes_of(host);
    const ifaddrmsg entry{.ifa_family = family(host),
                          .ifa_prefixlen = bits(host),
                          .ifa_flags = IFA_F_NODAD,
                          .ifa_index = if_nametoindex(interface)};
    add("an address", RTM_NEWADDR, raw_bytes(entry) + attribute(IFA_LOCAL, bytes) + attribute(IFA_ADDRESS, bytes));
  }

  /// `route` has its family, table and type.
  void add_default_route(rtmsg route, const char* interface, const std::string& attributes = {}) {
    route.rtm_protocol = RTPROT_BOOT;
    add("a route", RTM_NEWROUTE, raw_bytes(route) + number_attribute(RTA_OIF, if_nametoindex(interface)) + attributes);
  }

  /// `rule` has its family and table.
  void add_rule(fib_rule_hdr rule, std::uint32_t priority, const std::string& selectors = {}) {
    rule.action = FR_ACT_TO_TBL;
    add("a routing rule", RTM_NEWRULE, raw_bytes(rule) + number_attribute(FRA_PRIORITY, priority) + selectors);
  }

  void delete_rule(std::uint8_t of_family, std::uint32_t priority) {
    const auto rule = raw_bytes(fib_rule_hdr{.family = of_family}) + number_attribute(FRA_PRIORITY, priority);
    send("delete", "a routing rule", RTM_DELRULE, 0, rule);
  }

  static std::uint8_t family(const net::address& host) { return static_cast<std::uint8_t>(net::family_of(host)); }
  static std::uint8_t bits(const net::address& host) { return host.is_v4() ? 32 : 128; }

 private:
  void add(std::string_view what, std::uint16_t type, const std::string& body) {
    send("make", what, type, NLM_F_CREATE | NLM_F_EXCL, body);
  }

  void send(std::string_view action, std::string_view what, std::uint16_t type, std::uint16_t flags,
            const std::string& body) {
    if (!outcome_) return;
    const int error_number = socket_.request(type, flags, body);
    if (error_number != 0) outcome_ = io::system_failure(action, what, error_number);
  }

  netlink socket_;
  result<> outcome_;
};

result<> configure(const io::file& network, const std::function<void(configurator&)>& steps) {
  return run_in_network(network, [&]() -> result<> {
    auto socket = netlink::open(NETLINK_ROUTE);
    if (!socket) return std::unexpected(socket.error());
    configurator ip(std::move(*socket));
    steps(ip);
    return ip.outcome();
  });
}

result<io::file> make_network() {
  const auto make = []() -> result<io::file> {
    if (unshare(CLONE_NEWNET) != 0) return io::system_failure("make", "a network namespace");
    return io::open("/proc/thread-self/ns/net", O_RDONLY);
  };
  return std::async(std::launch::async, make).get();
}

/// A new namespace copies this setting from the machine. The filter would drop the pod's packets, since an unmarked
/// answer has no route.
result<> switch_off_reverse_path_filter() {
  for (const auto* interface : {"all", gateway_interface}) {
    const auto path = cat("/proc/sys/net/ipv4/conf/", interface, "/rp_filter");
    if (trim(io::read_file(path).value_or("")) == "0") continue;
    if (auto written = write_sysctl(path, "0"); !written) return written;
  }
  return {};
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
    ip.add_veth(pod_network);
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
  if (done) done = run_in_network(*network, switch_off_reverse_path_filter);
  if (done) done = configure(pod_network, set_up_pod);
  if (!done) return std::unexpected(done.error());
  return network;
}

}  // namespace interlink::gateway
