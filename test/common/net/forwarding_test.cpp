#include "support/ipv4_packets.hpp"
#include "support/property.hpp"

using namespace interlink;

namespace {

net::protocol any_protocol() { return static_cast<net::protocol>(*rc::gen::element(0, 1, 2)); }

/// An echo keeps its identifier, so all have the same.
net::flow any_ipv4_flow(net::protocol transport) {
  const auto any_end = [transport] {
    const auto host = *rc::gen::resize(100, rc::gen::arbitrary<std::uint32_t>());
    const auto port = *rc::gen::resize(100, rc::gen::arbitrary<std::uint16_t>());
    return ipv4_packets::at(host, transport == net::protocol::echo ? std::uint16_t{9} : port);
  };
  return {transport, any_end(), any_end()};
}

std::size_t any_option_words() { return *rc::gen::inRange<std::size_t>(0, 11); }

net::flow sample_flow(net::protocol transport) {
  return {transport, ipv4_packets::at("10.250.0.2", 4000), ipv4_packets::at("10.244.1.3", 80)};
}

}  // namespace

TEST_CASE("a translated packet has its new ends, its payload and checksums that a receiver takes") {
  for_all(
      [](const std::string& payload) {
        const auto transport = any_protocol();
        const auto bytes = ipv4_packets::packet_of(any_ipv4_flow(transport), payload, any_option_words());
        const auto original = net::parse_packet(bytes).value();
        const auto ends = any_ipv4_flow(transport);
        auto copy = bytes;
        net::translate(copy, original, ends);
        const auto offload = net::finish_for_kernel(copy, original, 0);

        const auto read = net::parse_packet(copy).value();
        RC_ASSERT(bool(read.ends == ends));
        RC_ASSERT(read.payload == original.payload);
        RC_ASSERT(read.may_open_flow());
        RC_ASSERT(ipv4_packets::has_valid_checksums(copy, offload));
        const bool forbids_fragments = ipv4_packets::number_at(copy, 6, 2) == 0x4000;
        RC_ASSERT(forbids_fragments == (transport == net::protocol::tcp));
      },
      1000);
}

TEST_CASE("an ICMP error belongs to the flow that it quotes, and is translated with it") {
  for_all(
      [](bool is_from_a_router) {
        const auto transport = any_protocol();
        const auto cause = any_ipv4_flow(transport);
        const auto router = ipv4_packets::at("192.0.2.77", 0).address();
        const auto sender = is_from_a_router ? router : cause.destination.address();
        const auto bytes = ipv4_packets::icmp_error(sender, ipv4_packets::packet_of(cause, "data", any_option_words()));
        const auto original = net::parse_packet(bytes).value();
        RC_ASSERT(original.is_error && original.sender == sender && original.ends == cause.reversed());
        RC_ASSERT(!original.may_open_flow() && !original.is_syn());

        const auto ends = any_ipv4_flow(transport);
        auto copy = bytes;
        net::translate(copy, original, ends);
        const auto offload = net::finish_for_kernel(copy, original, 1400);
        RC_ASSERT(ipv4_packets::has_valid_checksums(copy, offload));
        const auto read = net::parse_packet(copy).value();
        RC_ASSERT(bool(read.ends == ends));
        RC_ASSERT(bool(read.sender == (is_from_a_router ? router : ends.source.address())));
        const std::string quoted_header(read.payload.substr(0, ipv4_packets::ip_header_size(read.payload)));
        RC_ASSERT(ipv4_packets::sum_of_words(quoted_header) == 0xffffU);
      },
      1000);
}

TEST_CASE("an ICMP error is not read if it quotes too little, or goes to another host than the quoted sender") {
  const auto ends = sample_flow(net::protocol::udp);
  const auto error = ipv4_packets::icmp_error(ends.destination.address(), ipv4_packets::packet_of(ends, "data"));
  REQUIRE(net::parse_packet(error));
  for (std::size_t size = 0; size < error.size() - 20; ++size)
    CHECK_FALSE(net::parse_packet(ipv4_packets::ip_packet(ends.reversed(), 1, error.substr(20, size))));
  CHECK_FALSE(net::parse_packet(ipv4_packets::ip_packet(ends, 1, error.substr(20))));
}

TEST_CASE("an ICMP error about a later fragment is not read, since that has data where the ports would be") {
  const auto ends = sample_flow(net::protocol::udp);
  const auto fragments = ipv4_packets::fragments_of(ipv4_packets::packet_of(ends, std::string(24, 'x')), 16);
  CHECK(net::parse_packet(ipv4_packets::icmp_error(ends.destination.address(), fragments[0])));
  CHECK_FALSE(net::parse_packet(ipv4_packets::icmp_error(ends.destination.address(), fragments[1])));
}

TEST_CASE("the answers that are made for a packet have valid checksums and belong to its flow") {
  for_all([](const std::string& payload) {
    const auto bytes = ipv4_packets::packet_of(any_ipv4_flow(any_protocol()), payload, any_option_words());
    const auto cause = net::parse_packet(bytes).value();
    std::vector answers{net::make_unreachable(cause, net::unreachable::port)};
    answers.push_back(cause.is_syn() ? net::make_reset(cause)
                                     : net::make_datagram(cause.ends.reversed(), cause.payload));
    for (const auto& answer : answers) {
      RC_ASSERT(ipv4_packets::has_valid_checksums(answer, {}));
      RC_ASSERT(bool(net::parse_packet(answer).value().ends == cause.ends.reversed()));
    }
  });
}

TEST_CASE("a packet's headers alone are a packet of the same flow") {
  for_all([](const std::string& payload) {
    const auto ends = any_ipv4_flow(any_protocol());
    const auto options = any_option_words();
    const auto headers = net::headers_only(ipv4_packets::packet_of(ends, payload, options));
    RC_ASSERT(headers.size() == ipv4_packets::packet_of(ends, "", options).size());
    const auto read = net::parse_packet(headers).value();
    RC_ASSERT(read.ends == ends && read.may_open_flow());
  });
  CHECK(net::headers_only("no packet").empty());
}

TEST_CASE("the kernel is asked to split only TCP that has several segments, and into no tiny ones") {
  const auto finish = [](net::protocol transport, std::size_t size, std::uint16_t segment_size) {
    const auto bytes = ipv4_packets::packet_of(sample_flow(transport), std::string(size, 'x'));
    auto copy = bytes;
    return net::finish_for_kernel(copy, net::parse_packet(bytes).value(), segment_size, 14);
  };
  const auto several = finish(net::protocol::tcp, 60000, 1400);
  CHECK(net::segment_size_in(several) == 1400);
  CHECK(several.header_size == 14 + 20 + 20);
  CHECK(several.checksum_start == 14 + 20);
  CHECK(net::segment_size_in(finish(net::protocol::tcp, 60000, 1)) == 256);
  CHECK(net::segment_size_in(finish(net::protocol::tcp, 1400, 1400)) == 0);
  CHECK(net::segment_size_in(finish(net::protocol::tcp, 60000, 0)) == 0);
  CHECK(net::segment_size_in(finish(net::protocol::udp, 60000, 1400)) == 0);

  constexpr std::uint8_t joined_datagrams = 5;
  CHECK_FALSE(net::segment_size_in({.gso_type = joined_datagrams, .segment_size = 1400}));
}
