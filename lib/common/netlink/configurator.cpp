#include "common/netlink/configurator.hpp"

#include <linux/if_link.h>
#include <linux/veth.h>
#include <net/if.h>

#include "common/util/text.hpp"

namespace interlink::netlink {
namespace {

std::string describe(const veth_end& end) {
  return raw_bytes(ifinfomsg{}) + name_attribute(IFLA_IFNAME, end.name) + number_attribute(IFLA_MTU, end.mtu) +
         attribute(IFLA_ADDRESS, raw_bytes(end.mac)) + number_attribute(IFLA_GSO_MAX_SEGS, end.gso_max_segs);
}

std::uint8_t scope_of(const route& entry) {
  if (entry.type == RTN_LOCAL) return RT_SCOPE_HOST;
  const bool is_on_the_link = entry.type == RTN_UNICAST && !entry.gateway;
  return is_on_the_link ? RT_SCOPE_LINK : RT_SCOPE_UNIVERSE;
}

std::string describe(const route& entry) {
  const rtmsg header{.rtm_family = AF_INET,
                     .rtm_dst_len = entry.range.prefix,
                     .rtm_table = entry.table,
                     .rtm_protocol = entry.protocol,
                     .rtm_scope = scope_of(entry),
                     .rtm_type = entry.type,
                     .rtm_flags = entry.gateway ? unsigned{RTNH_F_ONLINK} : 0};
  auto body = raw_bytes(header) + attribute(RTA_DST, net::bytes_of(net::address_from_number(entry.range.first)));
  body += number_attribute(RTA_PRIORITY, entry.metric);
  if (!entry.interface.empty()) body += number_attribute(RTA_OIF, if_nametoindex(entry.interface.c_str()));
  if (entry.source) body += attribute(RTA_PREFSRC, net::bytes_of(*entry.source));
  if (entry.gateway) body += attribute(RTA_GATEWAY, net::bytes_of(*entry.gateway));
  return body;
}

}  // namespace

void configurator::bring_up(const char* interface, unsigned more_flags) {
  const ifinfomsg link{.ifi_flags = IFF_UP | more_flags, .ifi_change = IFF_UP | more_flags};
  send("bring up", interface, RTM_NEWLINK, 0, raw_bytes(link) + name_attribute(IFLA_IFNAME, interface));
}

void configurator::set_number(const char* interface, std::uint16_t type, std::uint32_t value) {
  const auto link = raw_bytes(ifinfomsg{}) + name_attribute(IFLA_IFNAME, interface);
  send("change", interface, RTM_NEWLINK, 0, link + number_attribute(type, value));
}

void configurator::add_veth(const veth_end& own, const veth_end& peer, const io::file& peers_network) {
  const auto other_end =
      describe(peer) + number_attribute(IFLA_NET_NS_FD, static_cast<std::uint32_t>(peers_network.get()));
  const auto kind =
      name_attribute(IFLA_INFO_KIND, "veth") + attribute(IFLA_INFO_DATA, attribute(VETH_INFO_PEER, other_end));
  add("a veth", RTM_NEWLINK, describe(own) + attribute(IFLA_LINKINFO, kind));
}

void configurator::add_address(const char* interface, const net::address& host) {
  const auto bytes = net::bytes_of(host);
  const ifaddrmsg entry{.ifa_family = family(host),
                        .ifa_prefixlen = bits(host),
                        .ifa_flags = IFA_F_NODAD,
                        .ifa_index = if_nametoindex(interface)};
  add("an address", RTM_NEWADDR, raw_bytes(entry) + attribute(IFA_LOCAL, bytes) + attribute(IFA_ADDRESS, bytes));
}

void configurator::add_route(const route& wanted) {
  send("make", cat("a route to ", wanted.range.text()), RTM_NEWROUTE, NLM_F_CREATE | NLM_F_REPLACE, describe(wanted));
}

void configurator::delete_route(const route& unwanted) {
  send("delete", cat("the route to ", unwanted.range.text()), RTM_DELROUTE, 0, describe(unwanted), ESRCH);
}

void configurator::add_default_route(rtmsg header, const char* interface, const std::string& attributes) {
  header.rtm_protocol = RTPROT_BOOT;
  add("a route", RTM_NEWROUTE, raw_bytes(header) + number_attribute(RTA_OIF, if_nametoindex(interface)) + attributes);
}

void configurator::add_rule(fib_rule_hdr rule, std::uint32_t priority, const std::string& selectors) {
  rule.action = FR_ACT_TO_TBL;
  add("a routing rule", RTM_NEWRULE, raw_bytes(rule) + number_attribute(FRA_PRIORITY, priority) + selectors);
}

void configurator::delete_rule(std::uint8_t of_family, std::uint32_t priority) {
  const auto rule = raw_bytes(fib_rule_hdr{.family = of_family}) + number_attribute(FRA_PRIORITY, priority);
  send("delete", "a routing rule", RTM_DELRULE, 0, rule);
}

void configurator::add(std::string_view what, std::uint16_t type, const std::string& body) {
  send("make", what, type, NLM_F_CREATE | NLM_F_EXCL, body);
}

void configurator::send(std::string_view action, std::string_view what, std::uint16_t type, std::uint16_t flags,
                        const std::string& body, int harmless_error) {
  if (!outcome_) return;
  const int error_number = socket_.request(type, flags, body);
  if (error_number != 0 && error_number != harmless_error) outcome_ = io::system_failure(action, what, error_number);
}

result<> configure(const std::function<void(configurator&)>& steps) {
  auto kernel = socket::open(NETLINK_ROUTE);
  if (!kernel) return std::unexpected(kernel.error());
  configurator ip(std::move(*kernel));
  steps(ip);
  return ip.outcome();
}

}  // namespace interlink::netlink
