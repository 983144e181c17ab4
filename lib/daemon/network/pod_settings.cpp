#include "daemon/network/pod_settings.hpp"

#include <algorithm>
#include <set>

#include "common/util/stored.hpp"

namespace interlink::network {
namespace {

constexpr std::uint16_t dns_port = 53;

std::vector<backend> dns_backends(const cluster_index& cluster, std::uint32_t address) {
  const auto* const service = cluster.service_at(address);
  std::vector<backend> backends;
  if (service != nullptr) backends = backends_of(cluster, *service, net::protocol::udp, dns_port);
  if (backends.empty()) backends.push_back({address, dns_port});
  std::ranges::sort(backends);
  return backends;
}

/// The nodes of the servers, if none of those can be reached; otherwise none.
std::set<std::string> nodes_that_cut_off(const std::vector<dns_server>& servers, const cluster_index& cluster,
                                         const std::function<bool(const std::string&)>& has_agent) {
  std::set<std::string> nodes;
  for (const auto& each : servers) {
    const auto* const node = cluster.node_of(each.place.address);
    const bool needs_an_agent = node != nullptr && cluster.own_node() != *node;
    if (!needs_an_agent || has_agent(*node)) return {};
    nodes.insert(*node);
  }
  return nodes;
}

}  // namespace

common_settings common_settings_of(cluster_index& cluster, const packet_switch& pods, std::uint32_t configured_dns,
                                   const std::function<bool(const std::string& node)>& has_agent) {
  common_settings common{.ranges = cluster.ranges(), .pool_range = cluster.own_range(), .cluster_dns = configured_dns};
  const auto* const usual = cluster.find_service("kube-system/kube-dns");
  if (configured_dns == 0 && usual != nullptr) common.cluster_dns = usual->address;

  for (const auto& place : dns_backends(cluster, common.cluster_dns)) {
    auto& server = common.dns_servers.emplace_back(place);
    const auto* const pod = pods.party_at(place.address).pod;
    if (pod == nullptr) continue;
    server.pod = *pod;
    server.namespace_labels = cluster.labels_of_namespace(pod->namespace_name);
  }
  if (const auto nodes = nodes_that_cut_off(common.dns_servers, cluster, has_agent); !nodes.empty()) {
    common.not_ready = one_line("no network agent has attached on a node of the cluster's DNS: " +
                                join(strings(nodes.begin(), nodes.end()), ", "));
  }
  return common;
}

packet_link::pod_settings settings_without_ranges(const pod_policies& policies, const common_settings& common) {
  const auto may_ask = [&policies](const dns_server& server) {
    const party peer{server.place.address, server.pod ? &*server.pod : nullptr, server.namespace_labels.get()};
    return policies.allows(direction::egress, peer, net::protocol::udp, server.place.port);
  };
  return {.not_ready = common.not_ready,
          .pool_range = common.pool_range.text(),
          .cluster_dns = common.cluster_dns != 0 ? net::address_from_number(common.cluster_dns).to_string() : "",
          .may_resolve = std::ranges::any_of(common.dns_servers, may_ask),
          .egress = policies.for_other_hosts(direction::egress),
          .ingress = policies.for_other_hosts(direction::ingress)};
}

std::string encode_settings(packet_link::pod_settings settings, const strings& ranges) {
  settings.ranges = ranges;
  auto text = stored::encode(settings);
  if (text.size() <= packet_link::max_settings_message) return text;
  if (settings.egress) settings.egress->clear();
  if (settings.ingress) settings.ingress->clear();
  settings.not_ready = "the ipBlocks and ports of the pod's NetworkPolicies take more than 4 MiB";
  return stored::encode(settings);
}

}  // namespace interlink::network
