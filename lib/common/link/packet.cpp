#include "common/link/packet.hpp"

#include "common/util/bytes.hpp"

namespace interlink::link {

void append_packet(std::string& out, const packet& next) {
  append_big_endian(out, std::to_underlying(next.type), 1);
  append_big_endian(out, std::to_underlying(next.on), 1);
  append_big_endian(out, next.payload.size(), 2);
  append_big_endian(out, next.stream, 4);
  out += next.payload;
}

result<> packet_reader::feed(std::string_view bytes, const std::function<result<>(const packet&)>& take) {
  constexpr std::size_t header_size = 8;
  while (fill_up(header_, header_size, bytes)) {
    std::string_view header = header_;
    const auto type = read_big_endian(take_front(header, 1));
    const auto on = read_big_endian(take_front(header, 1));
    const auto size = read_big_endian(take_front(header, 2));
    const bool is_known = type <= std::to_underlying(packet_type::pong) && on <= std::to_underlying(channel::outcome);
    if (!is_known || size > max_payload) return fail("a packet is of no known kind or size", fault::malformed);
    if (!fill_up(payload_, size, bytes)) break;

    auto taken = take({static_cast<packet_type>(type), static_cast<channel>(on), read_big_endian(header), payload_});
    if (!taken) return taken;
    header_.clear();
    // An idle link is to hold no buffer.
    std::string().swap(payload_);
  }
  return {};
}

}  // namespace interlink::link
