#pragma once

#include "common/net/packet.hpp"

/// IPv4 packets on their way from one kernel to another.
///
/// In between, their checksums mean nothing, since TLS protects them, and a TCP packet may hold many segments. That
/// spares all hops the work for each byte and each segment, as a virtio device does.
namespace interlink::net {

/// Linux's virtio_net_hdr, which goes before each packet of a TUN device or a packet socket.
struct offload_header {
  std::uint8_t flags = 0;
  std::uint8_t gso_type = 0;
  std::uint16_t header_size = 0;
  std::uint16_t segment_size = 0;
  std::uint16_t checksum_start = 0;
  std::uint16_t checksum_offset = 0;
};

/// For a packet that comes from a kernel: the size of its TCP segments, or 0 if it is a single one. Nothing if it is
/// several packets of another kind, which the device should have split.
std::optional<std::uint16_t> segment_size_in(const offload_header& header);

/// Gives a copy of `original` other addresses and ports. In an ICMP error, those of the quoted packet change too.
void translate(std::span<char> copy, const packet& original, const flow& ends);

/// Makes a copy of `original` fit for a kernel, and returns what is to go before it and its link header, if any.
///
/// A datagram loses "don't fragment": its sender knows no MTU but the largest, so the last hop has to split it.
offload_header finish_for_kernel(std::span<char> copy, const packet& original, std::uint16_t segment_size,
                                 std::uint16_t link_header_size = 0);

}  // namespace interlink::net
