#include "common/net/ranges.hpp"

#include "common/net/rules.hpp"
#include "support/property.hpp"

using namespace interlink;

namespace {

/// Within 256 addresses, so that ranges often meet and each address can be tried.
net::ipv4_range any_small_range(std::uint32_t base) {
  const auto host = base + *rc::gen::resize(100, rc::gen::inRange(0U, 256U));
  return net::ipv4_range::around(host, static_cast<std::uint8_t>(*rc::gen::resize(100, rc::gen::inRange(26, 33))));
}

bool shares_prefix(const net::ipv4_range& range, std::uint32_t host) {
  return std::uint64_t{range.first ^ host} >> (32 - range.prefix) == 0;
}

}  // namespace

TEST_CASE("an IPv4 range is read from its own text, and from nothing malformed") {
  for_all([](std::uint32_t host, std::uint8_t bits) {
    const auto range = net::ipv4_range::around(host, bits % 33);
    RC_ASSERT(range.contains(host) && shares_prefix(range, range.last()));
    RC_ASSERT(bool(net::ipv4_range::parse(range.text()) == range));
  });
  CHECK(net::ipv4_range::parse("10.250.3.4/16").value().text() == "10.250.0.0/16");
  CHECK(net::ipv4_range::parse("10.250.3.4").value().text() == "10.250.3.4/32");
  for (const auto* text : {"", "/8", "10.0.0.0/", "10.0.0.0/33", "10.0.0.0/-1", "10.0.0.0/8/8", "10.0.0/8", "fd00::/8",
                           " 10.0.0.0/8", "10.0.0.0/264"})
    CHECK_FALSE(net::ipv4_range::parse(text));
}

TEST_CASE("merged ranges have the same addresses, and no two of them could be one") {
  for_all([] {
    const auto base = *rc::gen::element(0U, 0x0afa0000U, 0xffffff00U);
    std::vector<net::ipv4_range> ranges(*rc::gen::inRange<std::size_t>(0, 30));
    for (auto& each : ranges) each = any_small_range(base);
    const auto fewest = net::merged(ranges);
    for (std::uint32_t offset = 0; offset < 256; ++offset) {
      const auto has_host = [&](const net::ipv4_range& each) { return shares_prefix(each, base + offset); };
      RC_ASSERT(net::contains(fewest, net::address_from_number(base + offset)) ==
                std::ranges::any_of(ranges, has_host));
    }
    for (std::size_t index = 1; index < fewest.size(); ++index) {
      const auto [low, high] = std::pair(fewest[index - 1], fewest[index]);
      RC_ASSERT(low.last() < high.first && !low.overlaps(high));
      RC_ASSERT(low.prefix != high.prefix || !net::ipv4_range::around(low.first, low.prefix - 1).contains(high.first));
    }
  });
  const auto everything = net::merged({{0, 1}, {0x80000000, 1}, {0, 0}});
  CHECK(everything == std::vector<net::ipv4_range>{{0, 0}});
  CHECK_FALSE(net::contains(everything, net::parse_address("fd00::1").value()));
}

TEST_CASE("an ipBlock has the addresses of its range but for its exceptions") {
  for_all([](std::uint8_t offset) {
    constexpr std::uint32_t base = 0x0afa0000;
    const auto [range, exception] = std::pair(any_small_range(base), any_small_range(base));
    const auto host = *rc::gen::element(base + offset, range.first, range.last(), exception.first);
    const bool expected = shares_prefix(range, host) && !shares_prefix(exception, host);
    RC_ASSERT(net::contains(net::ip_block{range.text(), {exception.text()}}, net::address_from_number(host)) ==
              expected);
  });
  CHECK_FALSE(net::contains(net::ip_block{"::/0"}, net::parse_address("10.0.0.1").value()));
  CHECK_FALSE(net::contains(net::ip_block{"0.0.0.0/0"}, net::parse_address("fd00::1").value()));
}

TEST_CASE("an allow list needs one rule that has both the peer and the port") {
  using net::protocol;
  const auto inside = net::parse_address("10.0.0.1").value();
  const auto outside = net::parse_address("192.0.2.1").value();
  CHECK(net::allows(std::nullopt, outside, protocol::tcp, 1));
  CHECK_FALSE(net::allows(std::vector<net::rule>(), outside, protocol::tcp, 1));
  CHECK(net::allows(std::vector<net::rule>(1), outside, protocol::echo, 1));

  const std::vector<net::rule> rules{{.peers = {{.cidr = "10.0.0.0/8"}}, .ports = {{.first = 80, .last = 82}}},
                                     {.ports = {{.udp = true, .first = 53, .last = 53}}}};
  for (std::uint16_t port = 50; port < 90; ++port) {
    CHECK(net::allows(rules, inside, protocol::tcp, port) == (port >= 80 && port <= 82));
    CHECK(net::allows(rules, outside, protocol::udp, port) == (port == 53));
    CHECK_FALSE(net::allows(rules, outside, protocol::tcp, port));
    CHECK_FALSE(net::allows(rules, inside, protocol::echo, port));
  }
}
