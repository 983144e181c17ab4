#include "common/packet_link/messages.hpp"

#include <utility>

#include "common/net/ranges.hpp"
#include "common/util/bytes.hpp"

namespace interlink::packet_link {
namespace {

constexpr std::size_t header_size = 8;
constexpr std::size_t opening_header_size = 13;
constexpr std::size_t route_header_size = 9;

void append_endpoint(std::string& out, const net::endpoint& place) {
  append_big_endian(out, net::number_of(place.address()), 4);
  append_big_endian(out, place.port(), 2);
}

std::uint16_t take_port(std::string_view& bytes) { return read_big_endian<std::uint16_t>(take_front(bytes, 2)); }

net::endpoint take_endpoint(std::string_view& bytes) {
  const auto host = net::address_from_number(read_big_endian(take_front(bytes, 4)));
  return {host, take_port(bytes)};
}

}  // namespace

std::string encode(const message& next) {
  std::string bytes;
  bytes.reserve(header_size + next.payload.size());
  append_big_endian(bytes, std::to_underlying(next.type), 1);
  append_big_endian(bytes, 0, 1);
  append_big_endian(bytes, next.segment_size, 2);
  append_big_endian(bytes, next.payload.size(), 4);
  bytes += next.payload;
  return bytes;
}

result<> message_reader::feed(std::string_view bytes, const std::function<void(const message&)>& take) {
  while (fill_up(header_, header_size, bytes)) {
    const std::string_view header = header_;
    const std::size_t size = read_big_endian(header.substr(4));
    if (size > max_payload_) return fail("a message is too long", fault::malformed);
    message next{.type = static_cast<message_type>(header[0]),
                 .segment_size = read_big_endian<std::uint16_t>(header.substr(2, 2))};
    if (payload_.empty() && bytes.size() >= size) {
      next.payload = take_front(bytes, size);
    } else {
      payload_.reserve(size);
      if (!fill_up(payload_, size, bytes)) break;
      next.payload = payload_;
    }
    take(next);
    header_.clear();
    // An idle link is to hold no buffer.
    std::string().swap(payload_);
  }
  return {};
}

std::string encode(const opening& first) {
  std::string bytes;
  append_big_endian(bytes, first.pods_port, 2);
  append_big_endian(bytes, first.is_same_flow ? 1 : 0, 1);
  append_big_endian(bytes, first.age_seconds, 4);
  append_endpoint(bytes, first.previous);
  bytes += first.packet;
  return bytes;
}

std::optional<opening> read_opening(std::string_view payload) {
  if (payload.size() < opening_header_size) return std::nullopt;
  opening first;
  first.pods_port = take_port(payload);
  first.is_same_flow = read_big_endian(take_front(payload, 1)) != 0;
  first.age_seconds = read_big_endian(take_front(payload, 4));
  first.previous = take_endpoint(payload);
  first.packet = payload;
  return first;
}

std::string encode(const route& answer) {
  std::string bytes;
  append_big_endian(bytes, answer.pods_port, 2);
  append_big_endian(bytes, std::to_underlying(answer.kind), 1);
  append_endpoint(bytes, answer.target);
  bytes += answer.kind == route_kind::cluster ? net::headers_only(answer.packet) : answer.packet;
  return bytes;
}

std::optional<route> read_route(std::string_view payload) {
  if (payload.size() < route_header_size) return std::nullopt;
  route answer;
  answer.pods_port = take_port(payload);
  const auto kind = read_big_endian<std::uint8_t>(take_front(payload, 1));
  if (kind > std::to_underlying(route_kind::refused)) return std::nullopt;
  answer.kind = static_cast<route_kind>(kind);
  answer.target = take_endpoint(payload);
  answer.packet = payload;
  return answer;
}

}  // namespace interlink::packet_link
