#include <catch2/catch_test_macros.hpp>

#include "agent/forwarder.hpp"
#include "common/http_client/tls_connection.hpp"
#include "support/ipv4_packets.hpp"
#include "support/loopback.hpp"

using namespace interlink;

namespace {

/// A forwarder between a socket that keeps packets apart, as a TUN device does, and a plain connection.
struct forwarder_bed {
  forwarder_bed() {
    std::array<int, 2> ends{};
    REQUIRE(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends.data()) == 0);
    kernel = io::stream(io::file(ends[0]));
    const auto range = net::ipv4_range::parse("10.250.0.0/16").value();
    packets = std::make_shared<agent::forwarder>(io::stream(io::file(ends[1])), range);
    tasks.spawn("the device", agent::forwarder::read_device(packets));
  }

  void link_up() {
    const auto [caller, listener] = loopback_listener().connect();
    daemon = listener;
    tasks.spawn("the link",
                agent::forwarder::serve_link(packets, std::make_shared<http_client::tls_connection>(caller)));
    daemon_sends({.type = packet_link::message_type::ping});
    REQUIRE(daemon_receives().second.empty());
  }

  void kernel_sends(const std::string& packet, const net::offload_header& header = {}) const {
    REQUIRE(io::run(kernel.write(std::string(reinterpret_cast<const char*>(&header), sizeof header) + packet)));
  }

  [[nodiscard]] std::pair<net::offload_header, std::string> kernel_receives() const {
    REQUIRE(io::run(kernel.await_readable()));
    // A stream reads 64 KiB at most.
    std::string frame(70000, '\0');
    frame.resize(static_cast<std::size_t>(read(kernel.descriptor(), frame.data(), frame.size())));
    net::offload_header header;
    frame.copy(reinterpret_cast<char*>(&header), sizeof header);
    return {header, frame.substr(sizeof header)};
  }

  void daemon_sends(const packet_link::message& next) const {
    REQUIRE(io::run(daemon.write(packet_link::encode(next))));
  }

  /// The segment size and the payload of the one message that is on its way.
  [[nodiscard]] std::pair<std::uint16_t, std::string> daemon_receives() const {
    std::vector<std::pair<std::uint16_t, std::string>> found;
    const auto take = [&](const packet_link::message& next) { found.emplace_back(next.segment_size, next.payload); };
    packet_link::message_reader reader(packet_link::max_packet_message);
    while (found.empty()) {
      const auto bytes = io::run(daemon.read());
      REQUIRE((!bytes.empty() && reader.feed(bytes, take)));
    }
    REQUIRE(found.size() == 1);
    return found.front();
  }

  io::stream kernel;
  io::stream daemon;
  std::shared_ptr<agent::forwarder> packets;
  io::task_group tasks;
};

net::flow to_the_pool(net::protocol transport, const char* pod = "10.250.0.2") {
  return {transport, ipv4_packets::at("10.244.1.3", 4000), ipv4_packets::at(pod, 80)};
}

}  // namespace

TEST_CASE("the agent passes a packet of many segments on whole, in both directions") {
  forwarder_bed bed;
  bed.link_up();
  const auto ends = to_the_pool(net::protocol::tcp);
  const std::string payload(65535 - 40, 'x');
  const auto packet = ipv4_packets::packet_of(ends, payload);
  bed.kernel_sends(packet, {.gso_type = 1, .segment_size = 1400});
  CHECK(bed.daemon_receives() == std::pair<std::uint16_t, std::string>(1400, packet));

  bed.daemon_sends({.segment_size = 1400, .payload = ipv4_packets::packet_of(ends.reversed(), payload)});
  const auto [header, written] = bed.kernel_receives();
  CHECK(net::segment_size_in(header) == 1400);
  CHECK(ipv4_packets::has_valid_checksums(written, header));
  CHECK(net::parse_packet(written).value().payload == payload);
}

TEST_CASE("the agent joins fragments, and sends a pool only what is for its range") {
  forwarder_bed bed;
  bed.link_up();
  const auto ends = to_the_pool(net::protocol::udp);
  bed.kernel_sends(ipv4_packets::packet_of(to_the_pool(net::protocol::udp, "10.251.0.2"), "elsewhere"));
  bed.kernel_sends(ipv4_packets::ip_packet(ends, IPPROTO_SCTP, std::string(20, 'x')));
  const std::string payload(5000, 'x');
  for (const auto& each : ipv4_packets::fragments_of(ipv4_packets::packet_of(ends, payload), 1480))
    bed.kernel_sends(each);

  const auto datagram = bed.daemon_receives().second;
  CHECK(net::parse_packet(datagram).value().payload == payload);
  CHECK(bed.packets->take_drop_counts() == agent::drop_counts{.unsupported = 1, .outside_range = 1});
}

TEST_CASE("the agent gives its kernel only packets whose sender is in the pool's range") {
  forwarder_bed bed;
  bed.link_up();
  const auto ends = to_the_pool(net::protocol::udp);
  const auto stranger = to_the_pool(net::protocol::udp, "10.244.2.3").reversed();
  const net::flow in_ipv6{net::protocol::udp, ipv4_packets::at("fd00::1", 1), ipv4_packets::at("fd00::2", 2)};
  bed.daemon_sends({.payload = ipv4_packets::packet_of(stranger, "forged")});
  bed.daemon_sends({.payload = ipv4_packets::icmp_error(stranger.source.address(), ipv4_packets::packet_of(ends, ""))});
  bed.daemon_sends({.payload = net::make_datagram(in_ipv6, "other")});
  bed.daemon_sends({.payload = "no packet"});
  bed.daemon_sends({.payload = ipv4_packets::packet_of(ends.reversed(), "true")});

  CHECK(bed.kernel_receives().second.ends_with("true"));
  CHECK(bed.packets->take_drop_counts() == agent::drop_counts{.unsupported = 2, .outside_range = 2});
}

TEST_CASE("the agent drops packets between two links, and stops reading a device that has gone") {
  forwarder_bed bed;
  bed.link_up();
  bed.daemon.close();
  REQUIRE(run_until([&] { return bed.tasks.size() == 1; }));
  const auto ends = to_the_pool(net::protocol::udp);
  bed.kernel_sends(ipv4_packets::packet_of(ends, "lost"));
  REQUIRE(run_until([&] { return agent::describe(bed.packets->take_drop_counts()) == "1 without a link"; }));

  bed.link_up();
  bed.kernel_sends(ipv4_packets::packet_of(ends, "passed"));
  CHECK(bed.daemon_receives().second.ends_with("passed"));
  bed.kernel.close();
  CHECK(run_until([&] { return bed.tasks.size() == 1; }));
}
