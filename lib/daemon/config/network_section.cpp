#include "common/net/ranges.hpp"
#include "daemon/config/names.hpp"
#include "daemon/config/sections.hpp"

namespace interlink::config {
namespace {

/// This network, loopback, link-local, and multicast with all that follows it.
constexpr std::array special_ranges{net::ipv4_range{0x00000000, 8}, net::ipv4_range{0x7f000000, 8},
                                    net::ipv4_range{0xa9fe0000, 16}, net::ipv4_range{0xe0000000, 3}};

std::string read_pod_cidr(const entry& source, const settings& config) {
  auto text = source.line();
  if (text.empty()) return {};
  const auto range = net::ipv4_range::parse(text);
  if (!range || range->prefix < 8 || range->prefix > 30)
    source.refuse(cat(quote(text), " is not an IPv4 range from /8 to /30, such as 10.250.0.0/16"));
  if (range->text() != text)
    source.refuse(cat(quote(text), " does not begin its range; did you mean ", range->text(), "?"));
  if (std::ranges::any_of(special_ranges, [&](const net::ipv4_range& each) { return each.overlaps(*range); }))
    source.refuse(cat(text, " has addresses that no pod can have"));
  if (!config.kubernetes || !config.link) source.refuse("needs the sections Kubernetes and Link");
  return text;
}

std::string read_cluster_dns(const entry& source) {
  auto text = source.line();
  const auto address = net::parse_address(text);
  const bool is_usable = address && address->is_v4() && net::is_routable_unicast(*address);
  if (!text.empty() && !is_usable) source.refuse(cat(quote(text), " is not an IPv4 address such as 10.96.0.10"));
  return text;
}

std::string read_cluster_domain(const entry& source) {
  auto domain = lowercase(source.line(network_settings{}.cluster_domain));
  if (domain.ends_with('.')) domain.pop_back();
  if (!is_dns_name(domain)) source.refuse(cat(quote(domain), " is not a domain such as cluster.local"));
  return domain;
}

}  // namespace

void read_network_section(const entry& root, settings& config) {
  const auto source = root["Network"];
  auto& network = config.network;
  network.is_host_by_default = source["Default"].choice({"own", "host"}) == "host";
  if (network.is_host_by_default && !config.policy.host_network)
    source["Default"].refuse("cannot be host while Policy.HostNetwork is false");
  network.pod_cidr = read_pod_cidr(source["PodCIDR"], config);
  network.cluster_dns = read_cluster_dns(source["ClusterDNS"]);
  network.cluster_domain = read_cluster_domain(source["ClusterDomain"]);
  if (network.pod_cidr.empty() && !network.cluster_dns.empty())
    source["ClusterDNS"].warn("has no effect without PodCIDR");
}

}  // namespace interlink::config
