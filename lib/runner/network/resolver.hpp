#pragma once

#include "common/net/address.hpp"
#include "common/plan/plan.hpp"

/// The pod's /etc/resolv.conf. No IO.
namespace interlink::runner {

/// As glibc reads it: the last `search` or `domain` counts, and with no `nameserver` the machine itself is asked.
k8s::dns_config parse_resolv_conf(std::string_view text);
std::string write_resolv_conf(const k8s::dns_config& config);

/// The first of the machine's name servers that only the machine can reach, such as systemd-resolved's 127.0.0.53.
std::optional<net::address> local_nameserver(const k8s::dns_config& machines);
/// The machine's settings as a pod behind a gateway needs them: the gateway stands in for `local_nameserver`.
k8s::dns_config seen_through_gateway(k8s::dns_config machines);

/// What a kubelet makes of the machine's settings for the dnsPolicy ClusterFirst.
k8s::dns_config cluster_first(const k8s::dns_config& machines, const plan::cluster_network& place,
                              const std::string& cluster_dns);

/// Merges the pod's dnsConfig into `base` as a kubelet does, within the resolver's limits.
k8s::dns_config with_pods_settings(k8s::dns_config base, const std::optional<plan::dns_settings>& pods);

}  // namespace interlink::runner
