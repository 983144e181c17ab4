#include "daemon/network/overlaps.hpp"

namespace interlink::network {

void overlap_finder::add(const net::ipv4_range& other, std::string_view owner) {
  if (!range_.overlaps(other)) return;
  const bool is_one_host = other.prefix == 32;
  const auto text = is_one_host ? net::address_from_number(other.first).to_string() : other.text();
  found_.insert(cat(text, " (", one_line(owner), ")"));
}

void overlap_finder::add_node(const field& object) {
  const auto node = read_cluster_node(object);
  if (node.name == own_node_) return;
  for (const auto& each : node.addresses) add(each, "the node " + node.name);
  for (const auto& each : node.pod_ranges) add(each, "the podCIDR of " + node.name);
  if (node.pool_range) add(*node.pool_range, "the pool " + node.name);
}

void overlap_finder::add_service_cidr(const field& object) {
  for (const auto& each : read_service_ranges(object)) add(each, "the ServiceCIDR " + object_key(object));
}

void overlap_finder::add_host(std::string_view address, std::string_view owner) {
  if (const auto host = net::ipv4_range::parse(address)) add(*host, owner);
}

void overlap_finder::add_machine(std::string_view my_address, std::string_view name) {
  const auto owner = cat("the pool's machine ", name);
  const auto parts = split(my_address, "<>?&");
  for (const std::string_view part : parts) {
    const bool has_own_addresses = !part.contains('=') || part.starts_with("addrs=");
    if (!has_own_addresses) continue;
    for (const auto& word : split(part, "=+-:")) add_host(word, owner);
  }
}

}  // namespace interlink::network
