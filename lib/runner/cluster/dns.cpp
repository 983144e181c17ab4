#include "runner/cluster/dns.hpp"

#include <algorithm>

#include "common/util/bytes.hpp"

namespace interlink::cluster {
namespace {

constexpr std::size_t dns_header_size = 12;
constexpr std::size_t max_label_size = 63;
constexpr std::size_t max_recent_queries = 64;

/// The address in a name such as 4.3.2.1.in-addr.arpa.
std::optional<net::address> reversed_address(std::string_view name) {
  constexpr std::string_view zone = ".in-addr.arpa";
  if (!name.ends_with(zone)) return std::nullopt;
  auto numbers = split(name.substr(0, name.size() - zone.size()), ".");
  std::ranges::reverse(numbers);
  return net::parse_address(join(numbers, "."));
}

}  // namespace

std::optional<std::string> queried_name(std::string_view message) {
  const auto header = take_front(message, dns_header_size);
  if (header.size() < dns_header_size) return std::nullopt;
  const bool is_response = (read_big_endian(header.substr(2, 1)) & 0x80) != 0;
  if (is_response || read_big_endian(header.substr(4, 2)) != 1) return std::nullopt;
  strings labels;
  while (!message.empty()) {
    const std::size_t size = read_big_endian(take_front(message, 1));
    if (size == 0) return lowercase(join(labels, "."));
    if (size > max_label_size) break;
    labels.emplace_back(take_front(message, size));
  }
  return std::nullopt;
}

dns_split::dns_split(std::string_view cluster_domain, std::vector<net::address> machines_servers)
    : domain_(lowercase(cluster_domain)), servers_(std::move(machines_servers)) {
  if (servers_.empty()) servers_.emplace_back(boost::asio::ip::address_v4::loopback());
}

bool dns_split::is_for_cluster(std::string_view query, const std::vector<net::ipv4_range>& ranges) const {
  const auto name = queried_name(query);
  if (!name || *name == domain_ || name->ends_with("." + domain_)) return true;
  const auto address = reversed_address(*name);
  return address && net::contains(ranges, *address);
}

net::address dns_split::server_for(std::string_view query) {
  const auto hash = stable_hash(query);
  if (std::ranges::contains(recent_queries_, hash)) {
    skip_server();
    recent_queries_.clear();
  }
  if (recent_queries_.size() == max_recent_queries) recent_queries_.erase(recent_queries_.begin());
  recent_queries_.push_back(hash);
  return current_server();
}

}  // namespace interlink::cluster
