#pragma once

#include <cstdint>

#include "common/net/address.hpp"

namespace interlink::net {

enum class protocol : std::uint8_t {
  tcp,
  udp,
  echo,  // ping, in ICMP or ICMPv6. Its identifier counts as the port of both ends.
};

/// The two ends of a conversation, in the direction of one packet.
struct flow {
  protocol transport = protocol::tcp;
  endpoint source;
  endpoint destination;

  [[nodiscard]] flow reversed() const { return {transport, destination, source}; }
  bool operator==(const flow&) const = default;
  bool operator<(const flow& other) const {
    return std::tie(transport, source, destination) < std::tie(other.transport, other.source, other.destination);
  }
};

/// A view of an IP packet.
struct packet {
  flow ends;
  std::string_view whole;
  std::string_view segment;  // from the transport's header on
  std::string_view payload;  // for an echo, from its sequence number on
  /// It is an ICMP error about a packet that went the other way, and `ends` are as an answer to that would have them.
  bool is_error = false;
  address sender;  // the source, unless it is an error from a router

  /// Whether it is TCP's request for a connection.
  [[nodiscard]] bool is_syn() const;
  /// Whether it is such a request, a UDP datagram or an echo request.
  [[nodiscard]] bool may_open_flow() const;
  /// Whether it is a TCP segment with one of these flags, such as TH_FIN.
  [[nodiscard]] bool has_flag(unsigned flags) const;
  /// Of a TCP segment.
  [[nodiscard]] std::uint32_t sequence_number() const;
};

inline constexpr std::size_t icmp_header_size = 8;
/// The most that a packet can hold, with its IPv6 header.
inline constexpr std::size_t max_packet_size = 65535 + 40;

/// Reads TCP, UDP, echoes and IPv4's ICMP errors. Nothing for another protocol, a fragment, an IPv6 extension header or
/// a packet that is cut short. Checksums are not verified, since a veth leaves them to hardware that it does not have.
std::optional<packet> parse_packet(std::string_view bytes);

/// An IPv4 packet without its payload; empty if it is none.
std::string headers_only(std::string_view bytes);

/// A UDP datagram or an echo reply. Empty if the payload is too long for one packet.
std::string make_datagram(const flow& ends, std::string_view payload);
/// The same TCP segment, with its checksums filled in.
std::string with_checksums(const packet& segment);
/// The answer of a closed port to a SYN.
std::string make_reset(const packet& syn);

enum class unreachable : std::uint8_t { network, host, port, prohibited };
/// ICMP's Destination Unreachable for a packet, as if from its destination.
std::string make_unreachable(const packet& cause, unreachable what);

}  // namespace interlink::net
