#include "common/net/forwarding.hpp"
#include "daemon/network/switch_server.hpp"

namespace interlink::network {
namespace {

using packet_link::message;
using packet_link::message_type;

/// The changes that come within this time go out together.
constexpr duration settings_spacing = 20ms;
/// So many pods get their settings before the loop gets a turn.
constexpr std::size_t settings_per_turn = 16;

std::optional<net::packet> parse_ipv4_packet(std::string_view bytes) {
  auto packet = net::parse_packet(bytes);
  if (packet && !packet->sender.is_v4()) return std::nullopt;
  return packet;
}

}  // namespace

void switch_server::take_from_runner(std::uint32_t address, const message& next) {
  const auto* const sender = switch_.find(address);
  if (next.type == message_type::opening) return take_opening(*sender, next);
  if (next.type == message_type::introduction) return take_introduction(address, next.payload);
  if (next.type != message_type::packet) return;
  if (const auto packet = parse_ipv4_packet(next.payload))
    return deliver(switch_.forward_from_pod(*sender, *packet), *packet, next.segment_size, false);
  ++metrics_.drops(drop_cause::malformed);
}

void switch_server::take_from_agent(const std::string& node, const message& next) {
  if (next.type != message_type::packet) return;
  if (const auto packet = parse_ipv4_packet(next.payload))
    return deliver(switch_.forward_from_agent(node, *packet), *packet, next.segment_size, true);
  ++metrics_.drops(drop_cause::malformed);
}

void switch_server::take_opening(const attached_pod& sender, const message& next) {
  const auto first = packet_link::read_opening(next.payload);
  const auto packet = first ? parse_ipv4_packet(first->packet) : std::nullopt;
  const auto chosen = packet ? switch_.route(sender, *packet, *first) : std::unexpected(drop_cause::malformed);
  if (!chosen) {
    ++metrics_.drops(chosen.error());
    return;
  }

  metrics_.count_route(chosen->kind);
  const auto answer = encode(packet_link::route{first->pods_port, chosen->kind, chosen->target, packet->whole});
  const auto share = net::number_of(chosen->target.address());
  runners_.at(sender.address).link->send({message_type::route, next.segment_size, answer}, share);
  if (chosen->kind != packet_link::route_kind::cluster) return;

  auto forwarded = *packet;
  std::string copy;
  if (chosen->target != packet->ends.destination) {
    copy = packet->whole;
    net::translate(copy, *packet, {packet->ends.transport, packet->ends.source, chosen->target});
    forwarded = net::parse_packet(copy).value_or(*packet);
  }
  deliver(switch_.forward_opening(forwarded), forwarded, next.segment_size, false);
}

void switch_server::take_introduction(std::uint32_t sender, std::string_view payload) {
  const bool is_allowed = runners_.at(sender).introductions.take(steady_now());
  const auto relayed = is_allowed ? relay_introduction(switch_, sender, payload) : std::nullopt;
  if (!relayed) {
    ++metrics_.drops(drop_cause::introduction);
    return;
  }
  runners_.at(relayed->receiver).link->send({.type = message_type::introduction, .payload = relayed->payload}, sender);
}

void switch_server::deliver(const forwarding& decided, const net::packet& packet, std::uint16_t segment_size,
                            bool is_from_agent) {
  if (!decided) {
    ++metrics_.drops(decided.error());
    return;
  }
  const message next{decided->is_admitted ? message_type::admitted : message_type::packet, segment_size, packet.whole};
  const auto share = net::number_of(packet.sender);
  if (decided->node == nullptr) {
    runners_.at(decided->pod).link->send(next, share);
    const auto path = is_from_agent ? packet_path::cluster_to_pool : packet_path::pool_to_pool;
    metrics_.count_packet(path, packet.whole.size());
  } else if (const auto agent = agents_.find(*decided->node); agent != agents_.end()) {
    agent->second.link->send(next, share);
    metrics_.count_packet(packet_path::pool_to_cluster, packet.whole.size());
  } else {
    ++metrics_.drops(drop_cause::no_agent);
  }
}

task<> switch_server::keep_settings_current() {
  const std::function<bool(const std::string&)> has_agent = [this](const std::string& node) {
    return agents_.contains(node);
  };
  for (common_settings common;; co_await settings_may_differ_.wait_until()) {
    if (!cluster_->has_listed()) continue;
    auto due = switch_.take_changed_pods();
    if (auto present = common_settings_of(*cluster_, switch_, configured_dns_, has_agent); present != common) {
      common = std::move(present);
      for (const auto& [address, port] : runners_) due.insert(address);
    }
    std::size_t count = 0;
    for (const auto address : due) {
      send_settings(address, common);
      if (++count % settings_per_turn == 0) co_await io::yield();
    }
    co_await io::sleep_for(settings_spacing);
  }
}

void switch_server::send_settings(std::uint32_t address, const common_settings& common) {
  const auto* const pod = switch_.find(address);
  if (pod == nullptr || !pod->policies) return;
  auto& port = runners_.at(address);
  auto settings = settings_without_ranges(*pod->policies, common);
  if (settings == port.sent_settings && common.ranges == port.sent_ranges) return;
  port.link->send_settings(encode_settings(settings, *common.ranges));
  port.sent_settings = std::move(settings);
  port.sent_ranges = common.ranges;
}

}  // namespace interlink::network
