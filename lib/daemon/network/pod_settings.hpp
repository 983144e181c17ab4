#pragma once

#include "daemon/network/endpoints.hpp"
#include "daemon/network/packet_switch.hpp"

/// What each runner is told about the cluster. No IO.
namespace interlink::network {

/// A server of the cluster's DNS, with all of it that a policy can look at.
struct dns_server {
  backend place;
  std::optional<cluster_pod> pod;
  std::shared_ptr<const label_set> namespace_labels;
  bool operator==(const dns_server&) const = default;
};

/// What all pods' settings depend on. While this and a pod's policies stay the same, so do its settings.
struct common_settings {
  std::shared_ptr<const strings> ranges;
  net::ipv4_range pool_range;
  std::uint32_t cluster_dns = 0;
  std::vector<dns_server> dns_servers;  // never empty: without endpoints, `cluster_dns` itself
  std::string not_ready;
  bool operator==(const common_settings&) const = default;
};

/// `configured_dns` is Network.ClusterDNS, or 0.
common_settings common_settings_of(cluster_index& cluster, const packet_switch& pods, std::uint32_t configured_dns,
                                   const std::function<bool(const std::string& node)>& has_agent);

/// Without the ranges, which are large and the same for all.
packet_link::pod_settings settings_without_ranges(const pod_policies& policies, const common_settings& common);
/// The payload of a `settings` message. If the rules make it too long for one, they allow nothing, and it says so.
std::string encode_settings(packet_link::pod_settings settings, const strings& ranges);

}  // namespace interlink::network
