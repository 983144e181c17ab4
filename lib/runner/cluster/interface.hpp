#pragma once

#include "common/io/stream.hpp"
#include "common/net/forwarding.hpp"
#include "common/net/ranges.hpp"
#include "common/net/reassembly.hpp"

namespace interlink::cluster {

/// The pod's second veth, cluster0, to which the cluster's ranges are routed. No kernel answers at its other end: the
/// runner reads and writes whole packets there.
class interface {
 public:
  using packet_handler = std::function<void(const net::packet&, std::uint16_t segment_size)>;

  /// The other end goes into `far_network`. `pod_network` must outlast the interface.
  static result<interface> open(const io::file& pod_network, const io::file& far_network, net::address pod);

  /// `ranges` must come from `net::merged`.
  result<> route(const std::vector<net::ipv4_range>& ranges);

  [[nodiscard]] task<bool> await_readable() const { return socket_.await_readable(); }
  /// Passes on the pod's next packet, if it is one that can be carried. False if there was none.
  bool read(const packet_handler& take);
  /// Gives the pod a packet, with `ends` in place of its own. As on any link, one for which there is no room is lost.
  void write(const net::packet& packet, const net::flow& ends, std::uint16_t segment_size) const;

 private:
  interface(const io::file& pod_network, net::address pod, io::file socket);

  const io::file* pod_network_;
  net::address pod_;
  io::stream socket_;
  std::vector<net::ipv4_range> routed_;
  net::reassembler fragments_;
};

}  // namespace interlink::cluster
