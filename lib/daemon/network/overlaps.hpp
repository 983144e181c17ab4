#pragma once

#include <set>

#include "daemon/network/objects.hpp"

namespace interlink::network {

/// Collects what else has addresses of Network.PodCIDR. No IO.
class overlap_finder {
 public:
  overlap_finder(net::ipv4_range range, std::string own_node) : range_(range), own_node_(std::move(own_node)) {}

  /// These two throw `validation_error`.
  void add_node(const field& object);
  void add_service_cidr(const field& object);
  /// Text that is no IPv4 address is ignored.
  void add_host(std::string_view address, std::string_view owner);
  /// The addresses in a daemon's MyAddress, such as <192.0.2.1:9618?addrs=192.0.2.1-9618+10.0.0.1-9618>.
  void add_machine(std::string_view my_address, std::string_view name);

  /// Each as "RANGE (OWNER)", and each once.
  [[nodiscard]] strings found() const { return {found_.begin(), found_.end()}; }

 private:
  void add(const net::ipv4_range& other, std::string_view owner);

  net::ipv4_range range_;
  std::string own_node_;
  std::set<std::string> found_;
};

}  // namespace interlink::network
