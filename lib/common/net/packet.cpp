#include "common/net/packet.hpp"

#include <netinet/icmp6.h>
#include <netinet/ip_icmp.h>
#include <netinet/tcp.h>

#include <array>
#include <utility>

#include "common/net/checksum.hpp"
#include "common/util/bytes.hpp"

namespace interlink::net {
namespace {

constexpr std::size_t ipv4_header_size = 20;
constexpr std::size_t ipv6_header_size = 40;
constexpr std::size_t tcp_header_size = 20;
constexpr std::size_t udp_header_size = 8;
constexpr std::size_t echo_sequence_offset = 6;
constexpr std::size_t tcp_flags_offset = 13;
constexpr std::uint8_t hop_limit = 64;

std::uint32_t number_at(std::string_view bytes, std::size_t offset, std::size_t size) {
  return read_big_endian(bytes.substr(offset, size));
}

/// The IP layer of a packet.
struct ip_layer {
  address source;
  address destination;
  std::uint32_t next_header = 0;
  std::string_view whole;
  std::string_view segment;
};

std::optional<ip_layer> parse_ipv4(std::string_view bytes) {
  if (bytes.size() < ipv4_header_size) return std::nullopt;
  const std::size_t header_size = 4 * (number_at(bytes, 0, 1) & 0x0f);
  const std::size_t total_size = number_at(bytes, 2, 2);
  const bool is_fragment = (number_at(bytes, 6, 2) & (IP_MF | IP_OFFMASK)) != 0;
  const bool sizes_fit = header_size >= ipv4_header_size && header_size <= total_size && total_size <= bytes.size();
  if (is_fragment || !sizes_fit) return std::nullopt;
  return ip_layer{.source = address_from_bytes(bytes.substr(12, 4)),
                  .destination = address_from_bytes(bytes.substr(16, 4)),
                  .next_header = number_at(bytes, 9, 1),
                  .whole = bytes.substr(0, total_size),
                  .segment = bytes.substr(header_size, total_size - header_size)};
}

std::optional<ip_layer> parse_ipv6(std::string_view bytes) {
  if (bytes.size() < ipv6_header_size) return std::nullopt;
  const std::size_t total_size = ipv6_header_size + number_at(bytes, 4, 2);
  if (total_size > bytes.size()) return std::nullopt;
  return ip_layer{.source = address_from_bytes(bytes.substr(8, 16)),
                  .destination = address_from_bytes(bytes.substr(24, 16)),
                  .next_header = number_at(bytes, 6, 1),
                  .whole = bytes.substr(0, total_size),
                  .segment = bytes.substr(ipv6_header_size, total_size - ipv6_header_size)};
}

std::optional<ip_layer> parse_ip(std::string_view bytes) {
  const auto version = number_at(bytes, 0, 1) >> 4;
  if (version == 4) return parse_ipv4(bytes);
  if (version == 6) return parse_ipv6(bytes);
  return std::nullopt;
}

std::uint8_t icmp_protocol_of(const address& host) {
  if (host.is_v4()) return IPPROTO_ICMP;
  return IPPROTO_ICMPV6;
}

void put_checksum(std::string& bytes, std::size_t offset, std::string_view pseudo_header) {
  bytes.replace(offset, 2, 2, '\0');
  const auto checksum = static_cast<std::uint16_t>(~ones_complement_sum(pseudo_header, bytes));
  std::string field;
  // To UDP, 0 means that there is no checksum. All ones is the same number.
  append_big_endian(field, checksum == 0 ? 0xffff : checksum, 2);
  bytes.replace(offset, 2, field);
}

std::size_t checksum_offset(std::uint8_t next_header) {
  if (next_header == IPPROTO_TCP) return 16;
  if (next_header == IPPROTO_UDP) return 6;
  return 2;
}

/// Fills in the segment's checksum, and puts an IP header before it.
std::string make_packet(const flow& ends, std::uint8_t next_header, std::string segment) {
  const bool is_ipv4 = ends.source.address().is_v4();
  const auto length = is_ipv4 ? ipv4_header_size + segment.size() : segment.size();
  if (length > UINT16_MAX) return {};
  const auto addresses = bytes_of(ends.source.address()) + bytes_of(ends.destination.address());

  std::string pseudo_header;
  if (next_header != IPPROTO_ICMP) {
    pseudo_header = addresses;
    append_big_endian(pseudo_header, next_header, 2);
    append_big_endian(pseudo_header, segment.size(), 2);
  }
  put_checksum(segment, checksum_offset(next_header), pseudo_header);

  std::string header;
  if (is_ipv4) {
    append_big_endian(header, 0x4500, 2);  // the version and the header's size
    append_big_endian(header, length, 2);
    append_big_endian(header, IP_DF, 4);
    append_big_endian(header, hop_limit, 1);
    append_big_endian(header, next_header, 1);
    append_big_endian(header, 0, 2);
    header += addresses;
    put_checksum(header, 10, {});
  } else {
    append_big_endian(header, 0x60000000, 4);  // the version
    append_big_endian(header, length, 2);
    append_big_endian(header, next_header, 1);
    append_big_endian(header, hop_limit, 1);
    header += addresses;
  }
  return header + segment;
}

bool is_echo_request(std::string_view segment, const address& source) {
  return number_at(segment, 0, 1) == (source.is_v4() ? ICMP_ECHO : ICMP6_ECHO_REQUEST);
}

bool is_echo_reply(std::string_view segment, const address& source) {
  return number_at(segment, 0, 1) == (source.is_v4() ? ICMP_ECHOREPLY : ICMP6_ECHO_REPLY);
}

/// `segment` must have its first 8 bytes, which is all that an ICMP error is sure to quote.
std::optional<flow> flow_in(const ip_layer& layer) {
  const auto between = [&layer](protocol transport, std::size_t source_port, std::size_t destination_port) {
    const auto port_at = [&](std::size_t offset) {
      return static_cast<std::uint16_t>(number_at(layer.segment, offset, 2));
    };
    return flow{transport, {layer.source, port_at(source_port)}, {layer.destination, port_at(destination_port)}};
  };
  if (layer.next_header == IPPROTO_TCP) return between(protocol::tcp, 0, 2);
  if (layer.next_header == IPPROTO_UDP) return between(protocol::udp, 0, 2);
  const bool is_echo = is_echo_request(layer.segment, layer.source) || is_echo_reply(layer.segment, layer.source);
  if (layer.next_header == icmp_protocol_of(layer.source) && is_echo) return between(protocol::echo, 4, 4);
  return std::nullopt;
}

std::optional<packet> parse_icmp_error(const ip_layer& layer) {
  const auto type = number_at(layer.segment, 0, 1);
  const bool is_error = type == ICMP_DEST_UNREACH || type == ICMP_TIME_EXCEEDED;
  const auto quoted = layer.segment.substr(icmp_header_size);
  if (!layer.source.is_v4() || layer.next_header != IPPROTO_ICMP || !is_error || quoted.empty()) return std::nullopt;
  const std::size_t header_size = 4 * (number_at(quoted, 0, 1) & 0x0f);
  if (header_size < ipv4_header_size || quoted.size() < header_size + udp_header_size) return std::nullopt;
  const bool is_about_a_later_fragment = (number_at(quoted, 6, 2) & IP_OFFMASK) != 0;
  if (is_about_a_later_fragment) return std::nullopt;
  const auto cause = flow_in({.source = address_from_bytes(quoted.substr(12, 4)),
                              .destination = address_from_bytes(quoted.substr(16, 4)),
                              .next_header = number_at(quoted, 9, 1),
                              .segment = quoted.substr(header_size)});
  if (!cause || cause->source.address() != layer.destination) return std::nullopt;
  return packet{cause->reversed(), layer.whole, layer.segment, quoted, true, layer.source};
}

std::string ports_of(const flow& ends) {
  std::string ports;
  append_big_endian(ports, ends.source.port(), 2);
  append_big_endian(ports, ends.destination.port(), 2);
  return ports;
}

}  // namespace

bool packet::is_syn() const { return has_flag(TH_SYN) && !has_flag(TH_ACK | TH_RST); }

bool packet::has_flag(unsigned flags) const {
  return ends.transport == protocol::tcp && !is_error && (number_at(segment, tcp_flags_offset, 1) & flags) != 0;
}

bool packet::may_open_flow() const {
  if (is_error) return false;
  if (ends.transport == protocol::echo) return is_echo_request(segment, sender);
  return ends.transport == protocol::udp || is_syn();
}

std::uint32_t packet::sequence_number() const { return number_at(segment, 4, 4); }

std::optional<packet> parse_packet(std::string_view bytes) {
  const auto layer = parse_ip(bytes);
  if (!layer || layer->segment.size() < udp_header_size) return std::nullopt;
  const auto segment = layer->segment;
  const auto ends = flow_in(*layer);
  if (!ends) return parse_icmp_error(*layer);

  auto header_size = ends->transport == protocol::udp ? udp_header_size : echo_sequence_offset;
  if (ends->transport == protocol::tcp) {
    if (segment.size() < tcp_header_size) return std::nullopt;
    header_size = std::size_t{4} * (number_at(segment, 12, 1) >> 4);
    if (header_size < tcp_header_size || header_size > segment.size()) return std::nullopt;
  }
  return packet{*ends, layer->whole, segment, segment.substr(header_size), false, layer->source};
}

std::string headers_only(std::string_view bytes) {
  const auto parsed = parse_packet(bytes);
  if (!parsed || !parsed->sender.is_v4()) return {};
  const auto transport_header_size = std::max(parsed->segment.size() - parsed->payload.size(), udp_header_size);
  const auto size = parsed->whole.size() - parsed->segment.size() + transport_header_size;
  std::string headers(bytes.substr(0, 2));
  append_big_endian(headers, size, 2);
  return headers.append(bytes.substr(4, size - 4));
}

std::string make_datagram(const flow& ends, std::string_view payload) {
  if (ends.transport == protocol::udp) {
    auto segment = ports_of(ends);
    append_big_endian(segment, udp_header_size + payload.size(), 2);
    append_big_endian(segment, 0, 2);
    return make_packet(ends, IPPROTO_UDP, std::move(segment.append(payload)));
  }
  std::string reply;
  append_big_endian(reply, ends.source.address().is_v4() ? ICMP_ECHOREPLY : ICMP6_ECHO_REPLY, 1);
  append_big_endian(reply, 0, 3);
  append_big_endian(reply, ends.destination.port(), 2);
  return make_packet(ends, icmp_protocol_of(ends.source.address()), std::move(reply.append(payload)));
}

std::string with_checksums(const packet& segment) {
  return make_packet(segment.ends, IPPROTO_TCP, std::string(segment.segment));
}

std::string make_reset(const packet& syn) {
  const auto back = syn.ends.reversed();
  auto segment = ports_of(back);
  append_big_endian(segment, 0, 4);
  append_big_endian(segment, syn.sequence_number() + 1 + syn.payload.size(), 4);
  append_big_endian(segment, (tcp_header_size / 4) << 4, 1);
  append_big_endian(segment, TH_RST | TH_ACK, 1);
  segment.resize(tcp_header_size);
  return make_packet(back, IPPROTO_TCP, std::move(segment));
}

std::string make_unreachable(const packet& cause, unreachable what) {
  // Enough for the headers, by which the sender finds its socket.
  constexpr std::size_t quoted_size = 128;
  constexpr std::array<std::uint8_t, 4> ipv4_codes{ICMP_NET_UNREACH, ICMP_HOST_UNREACH, ICMP_PORT_UNREACH,
                                                   ICMP_PKT_FILTERED};
  constexpr std::array<std::uint8_t, 4> ipv6_codes{ICMP6_DST_UNREACH_NOROUTE, ICMP6_DST_UNREACH_ADDR,
                                                   ICMP6_DST_UNREACH_NOPORT, ICMP6_DST_UNREACH_ADMIN};
  const auto sender = cause.ends.source.address();
  const auto& codes = sender.is_v4() ? ipv4_codes : ipv6_codes;
  std::string message;
  append_big_endian(message, sender.is_v4() ? ICMP_DEST_UNREACH : ICMP6_DST_UNREACH, 1);
  append_big_endian(message, codes.at(std::to_underlying(what)), 1);
  append_big_endian(message, 0, 6);
  message += cause.whole.substr(0, quoted_size);
  return make_packet(cause.ends.reversed(), icmp_protocol_of(sender), std::move(message));
}

}  // namespace interlink::net
