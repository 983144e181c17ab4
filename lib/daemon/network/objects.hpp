#pragma once

#include "common/net/packet.hpp"
#include "common/net/ranges.hpp"
#include "common/packet_link/discovery.hpp"
#include "daemon/network/selector.hpp"

/// What is kept of the cluster's objects. An address is an IPv4 one as `net::number_of` gives it, and 0 is none.
/// The readers throw `validation_error`.
namespace interlink::network {

/// A TCP or UDP port of a container, a Service or an EndpointSlice.
struct named_port {
  shared_text name;
  net::protocol transport = net::protocol::tcp;
  std::uint16_t number = 0;
  bool operator==(const named_port&) const = default;
};

struct cluster_pod {
  std::string uid;
  shared_text namespace_name;
  shared_text node;
  label_set labels;
  std::vector<named_port> ports;  // those that have a name
  timestamp created = 0;
  std::uint32_t address = 0;  // none once it has finished, or with hostNetwork
  bool has_host_network = false;
  bool operator==(const cluster_pod&) const = default;
};

struct cluster_node {
  std::string name;
  /// No machine of the cluster stands behind it, so it can have no agent, and it has no addresses or podCIDRs here.
  bool is_virtual = false;
  std::vector<net::ipv4_range> addresses;  // its InternalIPs
  std::vector<net::ipv4_range> pod_ranges;
  std::optional<net::ipv4_range> pool_range;  // its Network.PodCIDR, if it is a daemon like this one
  bool operator==(const cluster_node&) const = default;
};

struct cluster_service {
  std::string key;  // NAMESPACE/NAME
  std::uint32_t address = 0;
  std::vector<named_port> ports;
  std::uint32_t affinity_seconds = 0;  // 0 unless its sessionAffinity is ClientIP
  bool is_local = false;               // its internalTrafficPolicy
  bool operator==(const cluster_service&) const = default;
};

struct endpoint_slice {
  struct endpoint {
    shared_text node;
    std::uint32_t address = 0;
    bool is_ready = false;  // otherwise it is terminating, and still serves
    bool operator==(const endpoint&) const = default;
  };

  std::string service;  // its key
  std::vector<named_port> ports;
  std::vector<endpoint> endpoints;  // only those that can get traffic
  bool operator==(const endpoint_slice&) const = default;
};

/// 0 unless it can name one IPv4 host.
std::uint32_t parse_host(const std::string& text);
/// NAMESPACE/NAME, or the name of an object that has no namespace.
std::string object_key(const field& object);
/// Nothing for SCTP.
std::optional<net::protocol> read_protocol(const field& source);

cluster_pod read_cluster_pod(const field& object);
cluster_node read_cluster_node(const field& object);
cluster_service read_cluster_service(const field& object);
endpoint_slice read_endpoint_slice(const field& object);
/// The IPv4 ranges of a ServiceCIDR.
std::vector<net::ipv4_range> read_service_ranges(const field& object);

}  // namespace interlink::network
