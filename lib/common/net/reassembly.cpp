#include "common/net/reassembly.hpp"

#include <netinet/ip.h>

#include <algorithm>

#include "common/util/bytes.hpp"
#include "common/util/text.hpp"

namespace interlink::net {
namespace {

constexpr std::size_t min_header_size = 20;
/// Linux's ipfrag_time.
constexpr duration max_age = 30s;
/// Enough for the largest datagram at an MTU of 576.
constexpr std::size_t max_parts = 128;

std::uint32_t fragment_field(std::string_view packet) { return read_big_endian(packet.substr(6, 2)); }

}  // namespace

bool is_fragment(std::string_view packet) {
  const bool is_ipv4 = packet.size() >= min_header_size && read_big_endian(packet.substr(0, 1)) >> 4 == 4;
  return is_ipv4 && (fragment_field(packet) & (IP_MF | IP_OFFMASK)) != 0;
}

std::optional<std::string> reassembler::join_parts(const datagram& whole) {
  if (whole.received != whole.size || whole.header.size() + whole.received > UINT16_MAX) return std::nullopt;
  std::string payload;
  for (const auto& [offset, part] : whole.parts) {
    if (offset != payload.size()) return std::nullopt;
    payload += part;
  }
  auto packet = whole.header.substr(0, 2);
  append_big_endian(packet, whole.header.size() + payload.size(), 2);
  packet += whole.header.substr(4, 2);
  append_big_endian(packet, 0, 2);
  return cat(packet, whole.header.substr(8), payload);
}

std::optional<std::string> reassembler::add(std::string_view fragment, instant now) {
  if (!is_fragment(fragment)) return std::nullopt;
  const std::size_t header_size = std::size_t{4} * (fragment.front() & 0x0f);
  const std::size_t total_size = read_big_endian(fragment.substr(2, 2));
  if (header_size < min_header_size || total_size <= header_size || total_size > fragment.size()) return std::nullopt;
  const auto part = fragment.substr(header_size, total_size - header_size);
  const std::size_t offset = std::size_t{8} * (fragment_field(fragment) & IP_OFFMASK);

  const auto key = cat(fragment.substr(12, 8), fragment.substr(9, 1), fragment.substr(4, 2));
  std::erase_if(pending_, [now](const auto& each) { return each.second.began + max_age < now; });
  if (pending_.size() >= max_datagrams && !pending_.contains(key))
    pending_.erase(std::ranges::min_element(pending_, {}, [](const auto& each) { return each.second.began; }));

  auto& whole = pending_.try_emplace(key, datagram{.began = now}).first->second;
  if (whole.parts.emplace(offset, part).second) whole.received += part.size();
  if (offset == 0) whole.header = fragment.substr(0, header_size);
  if ((fragment_field(fragment) & IP_MF) == 0) whole.size = offset + part.size();

  auto packet = join_parts(whole);
  if (packet || whole.received > UINT16_MAX || whole.parts.size() > max_parts) pending_.erase(key);
  return packet;
}

}  // namespace interlink::net
