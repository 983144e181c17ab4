#include "common/packet_link/messages.hpp"
#include "support/ipv4_packets.hpp"
#include "support/property.hpp"

using namespace interlink;

TEST_CASE("a packet link's messages are read as they were written, wherever the stream is cut") {
  using fields = std::tuple<std::uint8_t, std::uint16_t, std::string>;
  for_all([](const std::vector<fields>& sent) {
    std::string stream;
    for (const auto& [type, segment_size, payload] : sent)
      stream += packet_link::encode({static_cast<packet_link::message_type>(type), segment_size, payload});

    std::vector<fields> received;
    const auto take = [&](const packet_link::message& next) {
      received.emplace_back(std::to_underlying(next.type), next.segment_size, next.payload);
    };
    packet_link::message_reader reader(1000);
    for (std::string_view rest = stream; !rest.empty();) {
      const std::string chunk(take_front(rest, *rc::gen::element(0U, 1U, 7U, 8U, 9U, 50U, 5000U)));
      RC_ASSERT(reader.feed(chunk, take).has_value());
    }
    RC_ASSERT(received == sent);
  });
}

TEST_CASE("a packet link's message that is too long is refused by its header") {
  int taken = 0;
  const auto take = [&](const packet_link::message& /*next*/) { ++taken; };
  packet_link::message_reader reader(4);
  CHECK(reader.feed(packet_link::encode(packet_link::message{.payload = "four"}), take));
  CHECK_FALSE(reader.feed(packet_link::encode(packet_link::message{.payload = "five!"}).substr(0, 8), take));
  CHECK(taken == 1);
}

TEST_CASE("a packet link's messages have the bytes that running jobs know") {
  using namespace std::string_literals;
  const auto place = ipv4_packets::at(0x0a0b0c0d, 0x0e0f);
  CHECK(packet_link::encode({packet_link::message_type::route, 0x0102, "x"}) == "\3\0\1\2\0\0\0\1x"s);
  CHECK(packet_link::encode(packet_link::opening{0x0102, place, true, 5, "x"}) == "\1\2\1\0\0\0\5\12\13\14\15\16\17x"s);
  CHECK(packet_link::encode(packet_link::route{0x0102, packet_link::route_kind::refused, place, "x"}) ==
        "\1\2\3\12\13\14\15\16\17x"s);
}

TEST_CASE("an opening is read as it was written, and not if it is cut short") {
  for_all([](std::uint16_t pods_port, std::uint32_t host, std::uint16_t port, bool is_same_flow, std::uint32_t age,
             const std::string& packet) {
    const packet_link::opening sent{pods_port, ipv4_packets::at(host, port), is_same_flow, age, packet};
    const auto bytes = packet_link::encode(sent);
    const auto read = packet_link::read_opening(bytes).value();
    RC_ASSERT(read.pods_port == pods_port && read.previous == sent.previous && read.is_same_flow == is_same_flow);
    RC_ASSERT(read.age_seconds == age && read.packet == packet);
    RC_ASSERT(!packet_link::read_opening(bytes.substr(0, bytes.size() - packet.size() - 1)));
  });
}

TEST_CASE("a route is read as it was written, with only the headers of a packet that has been sent on") {
  for_all([](std::uint16_t pods_port, std::uint32_t host, std::uint16_t port, const std::string& payload) {
    const auto kind = static_cast<packet_link::route_kind>(*rc::gen::element(0, 1, 2, 3));
    const net::flow ends{net::protocol::tcp, ipv4_packets::at(1, 2), ipv4_packets::at(3, 4)};
    const auto packet = ipv4_packets::packet_of(ends, payload);
    auto bytes = packet_link::encode(packet_link::route{pods_port, kind, ipv4_packets::at(host, port), packet});
    const auto read = packet_link::read_route(bytes).value();
    RC_ASSERT(read.pods_port == pods_port && read.kind == kind && read.target == ipv4_packets::at(host, port));
    RC_ASSERT(read.packet == (kind == packet_link::route_kind::cluster ? ipv4_packets::packet_of(ends, "") : packet));

    RC_ASSERT(!packet_link::read_route(bytes.substr(0, 8)));
    bytes[2] = 4;
    RC_ASSERT(!packet_link::read_route(bytes));
  });
}
