#include "common/net/packet.hpp"
#include "support/property.hpp"

using namespace interlink;

namespace {

net::flow flow_between(net::protocol transport, bool is_ipv4, std::uint16_t source_port, std::uint16_t target_port) {
  const auto source = net::parse_address(is_ipv4 ? "192.0.2.1" : "2001:db8::1").value();
  const auto target = net::parse_address(is_ipv4 ? "198.51.100.7" : "2001:db8::7").value();
  return {transport, {source, source_port}, {target, target_port}};
}

bool lies_within(std::string_view part, std::string_view whole) {
  return part.begin() >= whole.begin() && part.end() <= whole.end();
}

}  // namespace

TEST_CASE("a UDP packet gives its ends and its payload back") {
  for_all([](bool is_ipv4, std::uint16_t source, std::uint16_t target, const std::string& payload) {
    const auto ends = flow_between(net::protocol::udp, is_ipv4, source, target);
    const auto bytes = net::make_datagram(ends, payload);
    const auto read = net::parse_packet(bytes);
    RC_ASSERT(read.has_value());
    RC_ASSERT(bool(read->ends == ends));
    RC_ASSERT(read->payload == payload);
    RC_ASSERT(!net::parse_packet(std::string_view(bytes).substr(0, bytes.size() - 1)));
  });
}

TEST_CASE("a damaged packet is refused, or read within its bytes") {
  for_all(
      [](bool is_ipv4, const std::vector<std::pair<std::uint8_t, char>>& changes) {
        auto bytes = net::make_datagram(flow_between(net::protocol::udp, is_ipv4, 1, 2), std::string(40, '\x50'));
        bytes[is_ipv4 ? 9 : 6] = static_cast<char>(*rc::gen::element(1, 6, 17, 58));
        for (const auto& [offset, value] : changes) bytes[offset % bytes.size()] = value;
        const auto read = net::parse_packet(bytes);
        if (!read) return;
        RC_ASSERT(lies_within(read->whole, bytes) && lies_within(read->payload, read->whole));
        if (read->is_syn()) RC_ASSERT(bool(net::parse_packet(net::make_reset(*read))->ends == read->ends.reversed()));
      },
      2000);
}

TEST_CASE("a payload that no packet can hold gives none, and a fragment is not read") {
  const auto ends = flow_between(net::protocol::udp, true, 1, 2);
  CHECK(net::make_datagram(ends, std::string(65507, 'x')).size() == 65535);
  CHECK(net::make_datagram(ends, std::string(65508, 'x')).empty());
  auto fragment = net::make_datagram(ends, "x");
  fragment[6] = 0x20;
  CHECK_FALSE(net::parse_packet(fragment));
}

TEST_CASE("no spelling of the machine itself or of many hosts is routable unicast") {
  for (const auto* text : {"127.0.0.1", "127.9.9.9", "0.0.0.0", "0.1.2.3", "224.0.0.1", "255.255.255.255", "::", "::1",
                           "::ffff:127.0.0.1", "fe80::1", "ff02::1"})
    CHECK_FALSE(net::is_routable_unicast(net::parse_address(text).value()));
  for (const auto* text : {"10.0.0.1", "169.254.20.10", "2001:db8::1", "fd00::1"})
    CHECK(net::is_routable_unicast(net::parse_address(text).value()));
}
