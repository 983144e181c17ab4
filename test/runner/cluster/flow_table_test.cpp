#include "runner/cluster/flow_table.hpp"

#include <netinet/tcp.h>

#include <set>

#include "common/net/ranges.hpp"
#include "support/property.hpp"

using namespace interlink;

namespace {

using packet_link::route_kind;
using flow_step = cluster::outbound::step;

net::endpoint endpoint_at(const char* host, std::uint16_t port) { return {net::parse_address(host).value(), port}; }

net::endpoint pods_port(std::uint16_t port) { return endpoint_at("10.250.0.2", port); }
net::endpoint web_service() { return endpoint_at("10.96.0.7", 80); }
net::endpoint web_endpoint() { return endpoint_at("10.244.1.3", 8080); }
net::flow tcp_flow(net::endpoint from, net::endpoint to) {
  return {net::protocol::tcp, std::move(from), std::move(to)};
}
net::flow udp_flow(net::endpoint from, net::endpoint to) {
  return {net::protocol::udp, std::move(from), std::move(to)};
}

/// A flow table with a clock, and packets made from their ends.
struct tracked_pod {
  cluster::flow_table table;
  instant now = instant() + 1000h;
  std::string segment{};

  net::packet packet_of(const net::flow& ends, unsigned flags) {
    constexpr std::size_t flags_offset = 13;
    segment.assign(20, '\0');
    segment[flags_offset] = static_cast<char>(flags);
    return {.ends = ends, .segment = segment, .sender = ends.source.address()};
  }
  cluster::outbound send(const net::flow& ends, unsigned flags = TH_ACK) {
    return table.from_pod(packet_of(ends, flags), now);
  }
  std::optional<net::flow> receive(const net::flow& ends, unsigned flags = TH_ACK, bool is_admitted = false) {
    return table.to_pod(packet_of(ends, flags), is_admitted, now);
  }
  /// The first packet, and the switch's answer.
  void open(const net::flow& ends, const net::endpoint& target, route_kind kind = route_kind::cluster) {
    const auto first = send(ends, TH_SYN);
    REQUIRE(first.what == flow_step::ask_switch);
    table.learn({first.opening.pods_port, kind, target}, packet_of(first.ends, TH_SYN), now);
  }
  void connect(const net::flow& ends, const net::endpoint& target) {
    open(ends, target);
    REQUIRE(bool(receive({ends.transport, target, ends.source}, TH_SYN | TH_ACK) == ends.reversed()));
  }
};

}  // namespace

TEST_CASE("a Service's endpoint answers under the Service's address, and keeps the connection for days") {
  tracked_pod pod;
  const auto call = tcp_flow(pods_port(40000), web_service());
  pod.connect(call, web_endpoint());
  pod.now += 4 * 24h;
  pod.table.expire(pod.now);
  const auto next = pod.send(call);
  CHECK(next.what == flow_step::send);
  CHECK(bool(next.ends == tcp_flow(pods_port(40000), web_endpoint())));
  CHECK(next.may_go_direct);
  CHECK(!pod.receive(call.reversed()));
}

TEST_CASE("a packet that the switch has not routed opens no way back") {
  tracked_pod pod;
  const auto denied = udp_flow(pods_port(5000), web_endpoint());
  CHECK(pod.send(denied).what == flow_step::ask_switch);
  CHECK(!pod.receive(denied.reversed()));
  CHECK(pod.send(denied).what == flow_step::ask_switch);
}

TEST_CASE("an admitted caller is answered without the egress policy, and directly only once it has heard the answer") {
  tracked_pod pod;
  const auto call = tcp_flow(web_endpoint(), pods_port(80));
  CHECK(!pod.receive(call, TH_SYN));
  CHECK(pod.receive(call, TH_SYN, true).has_value());
  CHECK(pod.send(call.reversed(), TH_SYN | TH_ACK).what == flow_step::send);
  CHECK(pod.receive(call, TH_SYN, true).has_value());
  CHECK(!pod.send(call.reversed(), TH_SYN | TH_ACK).may_go_direct);
  CHECK(pod.receive(call).has_value());
  CHECK(pod.send(call.reversed()).may_go_direct);

  SECTION("neither side can use those ports for a new connection without its policy") {
    CHECK(!pod.receive(call, TH_SYN));
    CHECK(pod.send(call.reversed(), TH_SYN).what == flow_step::ask_switch);
  }
}

TEST_CASE("the switch is told of the last endpoint, for affinity and for a UDP flow that has gone silent") {
  tracked_pod pod;
  const auto query = udp_flow(pods_port(5000), web_service());
  pod.connect(query, web_endpoint());
  CHECK(pod.send(query).what == flow_step::send);
  pod.now += 10s;
  const auto other = pod.send(udp_flow(pods_port(5001), web_service())).opening;
  CHECK((other.previous == web_endpoint() && other.age_seconds == 10 && !other.is_same_flow));
  const auto again = pod.send(query).opening;
  CHECK((again.previous == web_endpoint() && again.is_same_flow));

  const auto replacement = endpoint_at("10.244.2.9", 8080);
  pod.open(query, replacement);
  CHECK(!pod.receive(udp_flow(web_endpoint(), query.source)));
  CHECK(bool(pod.receive(udp_flow(replacement, query.source)) == query.reversed()));
}

TEST_CASE("two connections from one port that reach one endpoint are kept apart") {
  tracked_pod pod;
  const auto direct = tcp_flow(pods_port(40000), web_endpoint());
  const auto by_service = tcp_flow(pods_port(40000), web_service());
  pod.connect(direct, web_endpoint());
  pod.open(by_service, web_endpoint());
  const auto repeated = pod.send(by_service, TH_SYN);
  CHECK(repeated.opening.pods_port == 40000);
  CHECK(repeated.ends.source.port() != 40000);
  CHECK(bool(pod.receive(tcp_flow(web_endpoint(), repeated.ends.source)) == by_service.reversed()));
  CHECK(bool(pod.receive(direct.reversed()) == direct.reversed()));
}

TEST_CASE("a pod that is its own Service's endpoint gets both directions back") {
  tracked_pod pod;
  const auto call = tcp_flow(pods_port(40000), web_service());
  pod.open(call, pods_port(8080), route_kind::own_pod);
  const auto there = pod.table.routed(call);
  CHECK(there.what == flow_step::loop_back);
  CHECK(bool(there.ends == tcp_flow({web_service().address(), 40000}, pods_port(8080))));
  const auto back = pod.send(there.ends.reversed(), TH_SYN | TH_ACK);
  CHECK((back.what == flow_step::loop_back && back.ends == call.reversed()));
}

TEST_CASE("a flood of callers ends no open connection, and does not keep the pod from calling out") {
  tracked_pod pod{cluster::flow_table({.flows = 8})};
  const auto open = tcp_flow(web_endpoint(), pods_port(80));
  pod.receive(open, TH_SYN, true);
  pod.send(open.reversed(), TH_SYN | TH_ACK);
  pod.receive(open);
  for (std::uint16_t port = 1; port < 200; ++port) {
    pod.now += 100ms;
    pod.receive(tcp_flow(endpoint_at("10.244.9.9", port), pods_port(80)), TH_SYN, true);
    CHECK(pod.table.size() <= 8);
  }
  CHECK(pod.receive(open).has_value());
  pod.connect(tcp_flow(pods_port(40000), web_service()), web_endpoint());
}

TEST_CASE("whatever happens, the table stays bounded and lets in only what was admitted or called") {
  for_all(
      [](const std::vector<std::array<std::uint8_t, 4>>& events) {
        constexpr std::array<unsigned, 5> all_flags{TH_SYN, TH_SYN | TH_ACK, TH_ACK, TH_FIN | TH_ACK, TH_RST};
        const std::array peers{web_service(), web_endpoint(), endpoint_at("10.244.2.9", 8080)};
        tracked_pod pod{cluster::flow_table({.flows = 3, .services = 1})};
        std::set<std::pair<net::protocol, net::endpoint>> allowed;
        for (const auto [kind, who, flags_index, target_index] : events) {
          const auto transport = who % 2 == 0 ? net::protocol::tcp : net::protocol::udp;
          const net::flow out{transport, pods_port(40000 + (who / 2 % 2)), peers.at(who / 4 % peers.size())};
          const auto flags = all_flags.at(flags_index % all_flags.size());
          const auto& target = peers.at(1 + (target_index % 2));
          switch (kind % 5) {
            case 0:
              if (const auto step = pod.send(out, flags); step.what == flow_step::send)
                RC_ASSERT(allowed.contains({transport, step.ends.destination}));
              break;
            case 1:
              pod.table.learn({out.source.port(), route_kind::cluster, target}, pod.packet_of(out, flags), pod.now);
              allowed.insert({transport, target});
              break;
            case 2:
              if (pod.receive(out.reversed(), flags)) RC_ASSERT(allowed.contains({transport, out.destination}));
              break;
            case 3:
              RC_ASSERT(pod.receive(out.reversed(), flags, true).has_value());
              allowed.insert({transport, out.destination});
              break;
            default: pod.table.expire(pod.now += target_index * 1s);
          }
          RC_ASSERT(pod.table.size() <= 6U);
        }
        pod.table.expire(pod.now + (6 * 24h));
        RC_ASSERT(pod.table.size() == 0U);
      },
      500);
}
