#pragma once

#include "common/net/forwarding.hpp"
#include "common/util/bytes.hpp"

/// IPv4 packets made and checked straight from the RFCs, without the code of common/net.
namespace ipv4_packets {

using namespace interlink;

inline net::endpoint at(std::uint32_t host, std::uint16_t port) { return {boost::asio::ip::address_v4(host), port}; }
inline net::endpoint at(const char* host, std::uint16_t port) { return {boost::asio::ip::make_address(host), port}; }

inline std::string number(std::uint64_t value, std::size_t size) {
  std::string bytes;
  append_big_endian(bytes, value, size);
  return bytes;
}

inline std::uint32_t number_at(std::string_view bytes, std::size_t offset, std::size_t size) {
  return read_big_endian(bytes.substr(offset, size));
}

/// 0xffff if the bytes hold their own checksum.
inline std::uint32_t sum_of_words(std::string bytes) {
  bytes.resize(bytes.size() + (bytes.size() % 2));
  std::uint32_t sum = 0;
  for (std::size_t offset = 0; offset < bytes.size(); offset += 2) {
    sum += number_at(bytes, offset, 2);
    if (sum > 0xffff) sum -= 0xffff;
  }
  return sum;
}

inline std::size_t ip_header_size(std::string_view packet) { return std::size_t{4} * (number_at(packet, 0, 1) % 16); }

/// With "don't fragment", a wrong checksum, and `option_words` of no-operation options.
inline std::string ip_packet(const net::flow& ends, int protocol, std::string_view segment,
                             std::size_t option_words = 0) {
  const auto size = 20 + (4 * option_words) + segment.size();
  auto packet = number(0x45 + option_words, 1) + '\0' + number(size, 2) + number(0x1234, 2) + number(0x4000, 2);
  packet += number(64, 1) + number(static_cast<unsigned>(protocol), 1) + "??";
  packet +=
      number(ends.source.address().to_v4().to_uint(), 4) + number(ends.destination.address().to_v4().to_uint(), 4);
  return packet.append(4 * option_words, '\1').append(segment);
}

/// A SYN, a datagram or an echo request, with wrong checksums.
inline std::string packet_of(const net::flow& ends, const std::string& payload, std::size_t option_words = 0) {
  const auto ports = number(ends.source.port(), 2) + number(ends.destination.port(), 2);
  if (ends.transport == net::protocol::udp)
    return ip_packet(ends, 17, ports + number(8 + payload.size(), 2) + "??" + payload, option_words);
  if (ends.transport == net::protocol::echo)
    return ip_packet(ends, 1, number(0x0800, 2) + "??" + ports.substr(0, 2) + number(1, 2) + payload, option_words);
  const auto header = ports + number(77, 4) + number(0, 4) + number(0x5002, 2) + number(1000, 2) + "??" + number(0, 2);
  return ip_packet(ends, 6, header + payload, option_words);
}

/// Time Exceeded, which quotes no more of `cause` than it must.
inline std::string icmp_error(const net::address& sender, const std::string& cause) {
  const net::flow ends{.source = {sender, 0}, .destination = at(number_at(cause, 12, 4), 0)};
  const auto quoted = cause.substr(0, ip_header_size(cause) + 8);
  return ip_packet(ends, 1, number(0x0b00, 2) + "??" + number(0, 4) + quoted);
}

/// Each but the last has `part_size` bytes, a multiple of 8.
inline std::vector<std::string> fragments_of(const std::string& packet, std::size_t part_size,
                                             std::uint16_t identification = 0x1234) {
  const auto header = packet.substr(0, ip_header_size(packet));
  const auto payload = packet.substr(header.size());
  std::vector<std::string> fragments;
  for (std::size_t offset = 0; offset < payload.size(); offset += part_size) {
    const auto part = payload.substr(offset, part_size);
    const std::size_t more_fragments = offset + part_size < payload.size() ? 0x2000 : 0;
    auto& fragment = fragments.emplace_back(header + part);
    fragment.replace(2, 6,
                     number(fragment.size(), 2) + number(identification, 2) + number(more_fragments + (offset / 8), 2));
  }
  return fragments;
}

/// Whether a receiver takes the packet, after a network card has done what `offload` asks of it.
inline bool has_valid_checksums(std::string packet, const net::offload_header& offload) {
  if (offload.flags == 1) {
    const auto checksum = 0xffff - sum_of_words(packet.substr(offload.checksum_start));
    packet.replace(std::size_t{offload.checksum_start} + offload.checksum_offset, 2, number(checksum, 2));
  }
  const auto segment = packet.substr(ip_header_size(packet));
  const auto protocol = number_at(packet, 9, 1);
  const auto pseudo_header =
      protocol == 1 ? "" : packet.substr(12, 8) + number(protocol, 2) + number(segment.size(), 2);
  return sum_of_words(packet.substr(0, ip_header_size(packet))) == 0xffff &&
         sum_of_words(pseudo_header + segment) == 0xffff;
}

}  // namespace ipv4_packets
