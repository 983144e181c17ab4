#include "common/net/forwarding.hpp"

#include <netinet/ip.h>

#include <algorithm>

#include "common/net/checksum.hpp"
#include "common/net/ranges.hpp"
#include "common/util/bytes.hpp"

namespace interlink::net {
namespace {

constexpr std::uint8_t needs_checksum = 1;
constexpr std::uint8_t gso_none = 0;
constexpr std::uint8_t gso_tcp_ipv4 = 1;
constexpr std::uint8_t gso_has_ecn = 0x80;
/// A smaller one would have the kernel make thousands of packets from one.
constexpr std::uint16_t min_segment_size = 256;

// Offsets in the IPv4 header.
constexpr std::size_t identification_at = 4;
constexpr std::size_t fragment_at = 6;
constexpr std::size_t protocol_at = 9;
constexpr std::size_t checksum_at = 10;
constexpr std::size_t source_at = 12;
constexpr std::size_t destination_at = 16;

std::string_view view_of(std::span<char> bytes) { return {bytes.data(), bytes.size()}; }

void put(std::span<char> bytes, std::size_t offset, std::uint32_t value, std::size_t size) {
  for (auto& byte : bytes.subspan(offset, size)) byte = static_cast<char>(value >> (8 * --size));
}

std::size_t header_size_of(std::span<char> packet) { return std::size_t{4} * (packet.front() & 0x0f); }

void put_checksum(std::span<char> bytes, std::size_t offset) {
  put(bytes, offset, 0, 2);
  put(bytes, offset, ~ones_complement_sum({}, view_of(bytes)) & 0xffffU, 2);
}

void put_ends(std::span<char> packet, const flow& ends) {
  put(packet, source_at, number_of(ends.source.address()), 4);
  put(packet, destination_at, number_of(ends.destination.address()), 4);
  if (ends.transport == protocol::echo) return;
  put(packet, header_size_of(packet), ends.source.port(), 2);
  put(packet, header_size_of(packet) + 2, ends.destination.port(), 2);
}

void allow_fragmentation(std::span<char> packet) {
  // Linux numbers only the packets that may be split.
  static std::uint16_t last_identification = 0;
  const bool is_forbidden = (read_big_endian(view_of(packet).substr(fragment_at, 2)) & IP_DF) != 0;
  if (!is_forbidden) return;
  put(packet, fragment_at, 0, 2);
  put(packet, identification_at, ++last_identification, 2);
}

}  // namespace

std::optional<std::uint16_t> segment_size_in(const offload_header& header) {
  if (header.gso_type == gso_none) return 0;
  if ((header.gso_type & ~gso_has_ecn) == gso_tcp_ipv4) return header.segment_size;
  return std::nullopt;
}

void translate(std::span<char> copy, const packet& original, const flow& ends) {
  if (!original.is_error) return put_ends(copy, ends);
  const bool is_from_the_peer = original.sender == original.ends.source.address();
  if (is_from_the_peer) put(copy, source_at, number_of(ends.source.address()), 4);
  put(copy, destination_at, number_of(ends.destination.address()), 4);
  const auto quoted = copy.subspan(header_size_of(copy) + icmp_header_size);
  put_ends(quoted, ends.reversed());
  put_checksum(quoted.first(header_size_of(quoted)), checksum_at);
}

offload_header finish_for_kernel(std::span<char> copy, const packet& original, std::uint16_t segment_size,
                                 std::uint16_t link_header_size) {
  const bool is_icmp = original.is_error || original.ends.transport == protocol::echo;
  const bool is_tcp = !is_icmp && original.ends.transport == protocol::tcp;
  const auto ip_header_size = header_size_of(copy);
  const auto segment = copy.subspan(ip_header_size);
  if (!is_tcp) allow_fragmentation(copy);
  put_checksum(copy.first(ip_header_size), checksum_at);
  if (is_icmp) {
    put_checksum(segment, 2);
    return {};
  }

  // The kernel takes the field for the pseudo-header's sum, and adds the rest only if the packet goes on a wire.
  offload_header header{.flags = needs_checksum,
                        .checksum_start = static_cast<std::uint16_t>(link_header_size + ip_header_size),
                        .checksum_offset = static_cast<std::uint16_t>(is_tcp ? 16 : 6)};
  std::string rest_of_pseudo_header{'\0', copy[protocol_at]};
  append_big_endian(rest_of_pseudo_header, segment.size(), 2);
  put(segment, header.checksum_offset, ones_complement_sum(view_of(copy).substr(source_at, 8), rest_of_pseudo_header),
      2);

  const auto size = std::max(segment_size, min_segment_size);
  if (is_tcp && segment_size != 0 && original.payload.size() > size) {
    header.gso_type = gso_tcp_ipv4;
    header.segment_size = size;
    header.header_size = static_cast<std::uint16_t>(link_header_size + copy.size() - original.payload.size());
  }
  return header;
}

}  // namespace interlink::net
