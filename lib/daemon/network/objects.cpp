#include "daemon/network/objects.hpp"

namespace interlink::network {
namespace {

constexpr std::int64_t default_affinity_seconds = 10800;

/// The first IPv4 address of a dual-stack list, or else of the older field that has one address.
std::uint32_t first_host_in(std::vector<field> candidates, const field& single) {
  candidates.push_back(single);
  for (const auto& each : candidates) {
    if (const auto host = parse_host(each.text()); host != 0) return host;
  }
  return 0;
}

std::vector<net::ipv4_range> ipv4_ranges_in(const field& list) {
  std::vector<net::ipv4_range> ranges;
  for (const auto& each : list.texts()) {
    if (const auto range = net::ipv4_range::parse(each)) ranges.push_back(*range);
  }
  return ranges;
}

void add_ports(const field& list, std::string_view number_key, std::vector<named_port>& ports) {
  for (const auto& each : list.items()) {
    const auto transport = read_protocol(each["protocol"]);
    const auto number = static_cast<std::uint16_t>(each[number_key].number(0, 0, UINT16_MAX));
    if (transport && number != 0) ports.push_back({each["name"].text(), *transport, number});
  }
}

std::uint32_t address_of_pod(const field& status) {
  const auto phase = status["phase"].text();
  if (phase == "Succeeded" || phase == "Failed") return 0;
  std::vector<field> addresses;
  for (const auto& each : status["podIPs"].items()) addresses.push_back(each["ip"]);
  return first_host_in(std::move(addresses), status["podIP"]);
}

std::optional<net::ipv4_range> pool_range_of(const field& metadata) {
  if (metadata["labels"][packet_link::pool_label].text() != "true") return std::nullopt;
  const auto announced = parse_json(metadata["annotations"][packet_link::pool_annotation].text());
  if (!announced) return std::nullopt;
  return net::ipv4_range::parse(field(*announced, std::string(packet_link::pool_annotation))["range"].text());
}

bool flag_or(const field& source, bool fallback) { return source ? source.flag() : fallback; }

}  // namespace

std::uint32_t parse_host(const std::string& text) {
  const auto host = net::parse_address(text);
  return host && net::is_routable_unicast(*host) ? net::number_of(*host) : 0;
}

std::string object_key(const field& object) {
  const auto namespace_name = object["metadata"]["namespace"].text();
  auto name = object["metadata"]["name"].required_text();
  return namespace_name.empty() ? name : cat(namespace_name, "/", name);
}

std::optional<net::protocol> read_protocol(const field& source) {
  const auto name = source.text("TCP");
  if (name == "TCP") return net::protocol::tcp;
  if (name == "UDP") return net::protocol::udp;
  return std::nullopt;
}

cluster_pod read_cluster_pod(const field& object) {
  const auto metadata = object["metadata"];
  const auto spec = object["spec"];
  cluster_pod read{.uid = metadata["uid"].required_text(),
                   .namespace_name = metadata["namespace"].required_text(),
                   .node = spec["nodeName"].text(),
                   .labels = read_labels(object),
                   .created = parse_time(metadata["creationTimestamp"].text()).value_or(0),
                   .has_host_network = spec["hostNetwork"].flag()};
  if (!read.has_host_network) read.address = address_of_pod(object["status"]);
  for (const auto& each : spec["containers"].items()) add_ports(each["ports"], "containerPort", read.ports);
  for (const auto& each : spec["initContainers"].items()) {
    const bool is_sidecar = each["restartPolicy"].text() == "Always";
    if (is_sidecar) add_ports(each["ports"], "containerPort", read.ports);
  }
  std::erase_if(read.ports, [](const named_port& each) { return each.name.empty(); });
  return read;
}

cluster_node read_cluster_node(const field& object) {
  const auto metadata = object["metadata"];
  const auto labels = metadata["labels"];
  cluster_node read{.name = metadata["name"].required_text(), .pool_range = pool_range_of(metadata)};
  read.is_virtual =
      read.pool_range || labels["type"].text() == "virtual-kubelet" || labels["virtual-node.interlink/type"];
  if (read.is_virtual) return read;

  for (const auto& each : object["status"]["addresses"].items()) {
    const auto host = each["type"].text() == "InternalIP" ? parse_host(each["address"].text()) : 0;
    if (host != 0) read.addresses.push_back({.first = host});
  }
  read.pod_ranges = ipv4_ranges_in(object["spec"]["podCIDRs"]);
  const auto single = net::ipv4_range::parse(object["spec"]["podCIDR"].text());
  if (read.pod_ranges.empty() && single) read.pod_ranges.push_back(*single);
  return read;
}

cluster_service read_cluster_service(const field& object) {
  const auto spec = object["spec"];
  cluster_service read{.key = object_key(object),
                       .address = first_host_in(spec["clusterIPs"].items(), spec["clusterIP"]),
                       .is_local = spec["internalTrafficPolicy"].text() == "Local"};
  add_ports(spec["ports"], "port", read.ports);
  if (spec["sessionAffinity"].text() == "ClientIP") {
    const auto timeout = spec["sessionAffinityConfig"]["clientIP"]["timeoutSeconds"];
    read.affinity_seconds = static_cast<std::uint32_t>(timeout.number(default_affinity_seconds, 1));
  }
  return read;
}

endpoint_slice read_endpoint_slice(const field& object) {
  const auto metadata = object["metadata"];
  const auto service = metadata["labels"]["kubernetes.io/service-name"].text();
  endpoint_slice read{.service = cat(metadata["namespace"].text(), "/", service)};
  if (object["addressType"].text() != "IPv4") return read;

  add_ports(object["ports"], "port", read.ports);
  for (const auto& each : object["endpoints"].items()) {
    const auto conditions = each["conditions"];
    const bool is_ready = flag_or(conditions["ready"], true);
    const bool still_serves = flag_or(conditions["serving"], true) && conditions["terminating"].flag();
    // As for kube-proxy, only the first address counts.
    const auto addresses = each["addresses"].items();
    const auto host = addresses.empty() ? 0 : parse_host(addresses.front().text());
    if (host != 0 && (is_ready || still_serves)) read.endpoints.push_back({each["nodeName"].text(), host, is_ready});
  }
  return read;
}

std::vector<net::ipv4_range> read_service_ranges(const field& object) {
  return ipv4_ranges_in(object["spec"]["cidrs"]);
}

}  // namespace interlink::network
