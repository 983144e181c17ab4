#pragma once

#include "common/io/stream.hpp"
#include "common/netlink/socket.hpp"
#include "runner/gateway/addresses.hpp"

namespace interlink::gateway {

/// In this thread's namespace. With `ether_type` 0 it only sends.
result<io::file> open_packet_socket(int type, const char* interface, std::uint16_t ether_type);

/// The gateway's end of the pod's veth: its packets, its sockets, and a look at the pod's own.
class pod_link {
 public:
  /// Connects the pod's namespace to a new one of the gateway's.
  static result<pod_link> open(const io::file& pod_network, address_plan addresses);

  [[nodiscard]] const address_plan& addresses() const { return addresses_; }

  void follow_cluster(cluster_rules rules) { addresses_.follow_cluster(std::move(rules)); }
  [[nodiscard]] const io::file& gateway_network() const { return gateway_network_; }
  /// A packet socket for each IP version. It gives the pod's datagrams, and of TCP only the SYNs.
  [[nodiscard]] const std::vector<io::stream>& captures() const { return captures_; }
  /// As on any link, a packet for which there is no room is lost.
  void send_to_pod(std::string_view packet) const;

  /// A listener on this port of every address. It ignores each SYN until `replay` has been called for it.
  [[nodiscard]] result<io::file> listen(int family, std::uint16_t port) const;
  /// Gives the gateway's kernel a TCP segment as if from the pod, and unseen by the captures.
  void replay(std::string_view packet) const;
  /// A TCP socket whose connection to the pod comes from `source`, with another port if that one is in use.
  [[nodiscard]] result<io::file> socket_from(const net::endpoint& source) const;

  /// Whether the pod has a listener or a UDP socket that gets what comes to `destination`. If the kernel does not
  /// tell, it is taken to have one.
  [[nodiscard]] bool has_socket(net::protocol transport, const net::endpoint& destination) const;
  /// Whether the pod has closed a TCP socket whose last bytes have not been acknowledged.
  [[nodiscard]] bool has_unacknowledged_output() const;

 private:
  explicit pod_link(address_plan addresses) : addresses_(std::move(addresses)) {}
  result<> open_gateways_sockets();
  result<> open_pods_sockets();
  [[nodiscard]] result<io::file> transparent_socket(int family) const;

  address_plan addresses_;
  io::file gateway_network_;
  std::vector<io::stream> captures_;
  io::file into_pod_;      // a packet socket on the gateway's interface
  io::file into_gateway_;  // one on the pod's
  std::optional<netlink::socket> pods_sockets_;
};

}  // namespace interlink::gateway
