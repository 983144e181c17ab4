#pragma once

#include "common/net/ranges.hpp"

namespace interlink::cluster {

/// The name that a DNS query asks about, in lower case and without the last dot. Nothing if it is no query.
std::optional<std::string> queried_name(std::string_view message);

/// Divides the pod's queries between the cluster's DNS and the machine's resolver, which knows the site's names. No IO.
class dns_split {
 public:
  dns_split(std::string_view cluster_domain, std::vector<net::address> machines_servers);

  /// Whether it is about the cluster's domain or one of its addresses. So is all that cannot be read.
  [[nodiscard]] bool is_for_cluster(std::string_view query, const std::vector<net::ipv4_range>& ranges) const;
  /// One of the machine's servers. The pod knows of only one, so a query that it repeats moves on to the next.
  net::address server_for(std::string_view query);
  [[nodiscard]] net::address current_server() const { return servers_.at(current_); }
  void skip_server() { current_ = (current_ + 1) % servers_.size(); }
  [[nodiscard]] std::size_t server_count() const { return servers_.size(); }

 private:
  std::string domain_;
  std::vector<net::address> servers_;  // never empty
  std::size_t current_ = 0;
  std::vector<std::uint64_t> recent_queries_;  // hashes of those sent to the current server, the oldest first
};

}  // namespace interlink::cluster
