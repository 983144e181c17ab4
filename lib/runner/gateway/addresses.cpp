#include "runner/gateway/addresses.hpp"

#include <algorithm>

namespace interlink::gateway {
namespace {

// Link-local and unique local, so they hide no host. They avoid 169.254.1.1, which Calico and podman use around a job.
constexpr const char* ipv4_pod = "169.254.77.2";
constexpr const char* ipv6_gateway = "fd77:6874:636f::1";
constexpr const char* ipv6_pod = "fd77:6874:636f::2";

link_addresses link_between(const char* pod, const char* gateway) {
  return {boost::asio::ip::make_address(pod), boost::asio::ip::make_address(gateway)};
}

bool is_routable_ipv6(const std::string& text) {
  const auto host = net::parse_address(text);
  return host && host->is_v6() && net::is_routable_unicast(*host);
}

}  // namespace

address_plan::address_plan(const std::string& machine, const strings& machines_addresses,
                           std::optional<net::address> resolver)
    : links_{link_between(ipv4_pod, ipv4_gateway)}, resolver_(std::move(resolver)) {
  if (std::ranges::any_of(machines_addresses, is_routable_ipv6)) links_.push_back(link_between(ipv6_pod, ipv6_gateway));
  const auto shown = net::parse_address(machine);
  if (!shown || !net::is_routable_unicast(*shown)) return;
  for (auto& link : links_) {
    if (link.pod.is_v4() != shown->is_v4()) continue;
    link.pod = *shown;
    shared_ = shown;
  }
}

void address_plan::join_cluster(const net::address& pod) {
  if (links_.size() > 1) links_.back() = link_between(ipv6_pod, ipv6_gateway);
  links_.front().pod = pod;
  shared_.reset();
  cluster_ = {.egress = std::vector<net::rule>(), .ingress = std::vector<net::rule>()};
}

bool address_plan::allows_call_to(net::protocol transport, const net::endpoint& destination) const {
  return net::allows(cluster_.egress, destination.address(), transport, destination.port());
}

bool address_plan::allows_caller(net::protocol transport, const net::address& caller, std::uint16_t pods_port) const {
  return net::allows(cluster_.ingress, caller, transport, pods_port);
}

const link_addresses* address_plan::link_for(const net::address& host) const {
  if (host.is_v4()) return &links_.front();
  return links_.size() > 1 ? &links_.back() : nullptr;
}

bool address_plan::is_on_link(const net::address& host) const {
  const auto* const link = link_for(host);
  return link != nullptr && (host == link->pod || host == link->gateway);
}

std::optional<net::endpoint> address_plan::outside_destination(const net::endpoint& destination) const {
  const auto host = destination.address();
  const bool is_name_query = host == links_.front().gateway && destination.port() == dns_port;
  if (is_name_query && resolver_) return net::endpoint(*resolver_, dns_port);
  if (is_on_link(host) && !is_shared(host)) return std::nullopt;
  if (!net::is_routable_unicast(host)) return std::nullopt;
  return destination;
}

net::endpoint address_plan::source_in_pod(const net::endpoint& caller) const {
  const auto* const link = link_for(caller.address());
  const bool can_be_answered =
      net::is_routable_unicast(caller.address()) && !net::contains(cluster_.ranges, caller.address());
  if (link == nullptr || can_be_answered) return caller;
  return {link->gateway, caller.port()};
}

}  // namespace interlink::gateway
