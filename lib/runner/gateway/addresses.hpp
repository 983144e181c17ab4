#pragma once

#include <vector>

#include "common/net/ranges.hpp"
#include "common/net/rules.hpp"
#include "common/util/text.hpp"

/// A pod's way to the machine's network, with no privilege. docs/design/pod-network.md draws it.
///
/// The pod's eth0 is a veth, whose other end lies in a second namespace of the runner's. There every address is local,
/// so the kernel's TCP ends each of the pod's connections, and the runner relays its bytes to an ordinary socket of the
/// job. Datagrams are read from the veth and written to it as packets.
namespace interlink::gateway {

/// The addresses of one IP version on the pod's link.
struct link_addresses {
  net::address pod;
  net::address gateway;
};

/// For a pod in the cluster's network: what is reached there, and what its policies allow of the rest.
struct cluster_rules {
  std::vector<net::ipv4_range> ranges;  // from `net::merged`
  net::allow_list egress;
  net::allow_list ingress;
};

/// Which addresses the pod has, and what each destination stands for. No IO.
class address_plan {
 public:
  /// `machine` is the address that the pod's status shows. The pod has it too, so that it can bind it and announce it,
  /// unless it is loopback. The pod has IPv6 if one of `machines_addresses` is routable IPv6. `resolver` is the
  /// machine's name server, if the pod cannot reach that by its own address.
  address_plan(const std::string& machine, const strings& machines_addresses, std::optional<net::address> resolver);

  /// The pod has this address in place of its machine's. Nothing passes until `follow_cluster` has been called.
  void join_cluster(const net::address& pod);
  void follow_cluster(cluster_rules rules) { cluster_ = std::move(rules); }
  [[nodiscard]] bool allows_call_to(net::protocol transport, const net::endpoint& destination) const;
  [[nodiscard]] bool allows_caller(net::protocol transport, const net::address& caller, std::uint16_t pods_port) const;

  [[nodiscard]] const std::vector<link_addresses>& links() const { return links_; }
  /// Null if the pod lacks that IP version.
  [[nodiscard]] const link_addresses* link_for(const net::address& host) const;
  /// Whether the pod has this address together with its machine. A port there is the pod's if it has one.
  [[nodiscard]] bool is_shared(const net::address& host) const { return shared_ == host; }
  /// The pod's or the gateway's.
  [[nodiscard]] bool is_on_link(const net::address& host) const;

  /// Where the machine's socket is to connect for this destination. Nothing if it is out of the pod's reach.
  [[nodiscard]] std::optional<net::endpoint> outside_destination(const net::endpoint& destination) const;
  /// How the pod sees a caller. One on the machine's loopback must not seem to be on the pod's, and is the gateway.
  /// So is one in the cluster's ranges, to which the pod's answers would take another way.
  [[nodiscard]] net::endpoint source_in_pod(const net::endpoint& caller) const;

 private:
  std::vector<link_addresses> links_;  // IPv4 first
  std::optional<net::address> shared_;
  std::optional<net::address> resolver_;
  cluster_rules cluster_;
};

/// The name server that stands for the machine's in the pod's resolv.conf.
inline constexpr const char* ipv4_gateway = "169.254.77.1";
inline constexpr std::uint16_t dns_port = 53;

}  // namespace interlink::gateway
