#pragma once

#include "common/net/forwarding.hpp"
#include "common/net/ranges.hpp"
#include "common/net/reassembly.hpp"
#include "common/packet_link/link.hpp"

namespace interlink::agent {

/// Packets that were lost, by cause.
struct drop_counts {
  std::size_t no_link = 0;
  std::size_t queue_full = 0;
  std::size_t unsupported = 0;    // neither TCP, UDP, an echo nor an error about those
  std::size_t outside_range = 0;  // to or from an address that is not the pool's
  std::size_t device_refused = 0;
  bool operator==(const drop_counts&) const = default;
};

/// The counts that are not 0, for the log.
std::string describe(const drop_counts& drops);

/// Moves packets between one pool's TUN device and its packet link, of which it has one at a time or none.
class forwarder {
 public:
  forwarder(io::stream device, net::ipv4_range range) : device_(std::move(device)), range_(range) {}

  /// Until the device is closed or removed.
  static task<> read_device(std::shared_ptr<forwarder> self);
  /// Until the connection ends.
  static task<> serve_link(std::shared_ptr<forwarder> self, std::shared_ptr<io::connection> peer);

  void close_device() const { device_.close(); }
  drop_counts take_drop_counts() { return std::exchange(drops_, {}); }

 private:
  void read_batch();
  void send_to_pool(const net::offload_header& header, std::string_view bytes);
  void write_to_device(const packet_link::message& next);

  io::stream device_;
  net::ipv4_range range_;
  std::weak_ptr<packet_link::link> link_;
  net::reassembler fragments_;
  /// For one packet with its header, in either direction. Nothing stays in it across a `co_await`.
  std::vector<char> frame_ = std::vector<char>(sizeof(net::offload_header) + net::max_packet_size);
  drop_counts drops_;
};

}  // namespace interlink::agent
