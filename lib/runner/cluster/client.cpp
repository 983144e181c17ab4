#include "runner/cluster/client.hpp"

#include "common/io/retry.hpp"
#include "common/util/stored.hpp"

namespace interlink::cluster {
namespace {

using packet_link::message_type;

/// Shorter than the other link's, since connections wait for this one.
constexpr duration max_redial_pause = 4s;
/// A link that lasted this long was healthy, so the next dial need not wait.
constexpr duration healthy_lifetime = 10s;
constexpr duration expiry_period = 30s;
constexpr duration drain_period = 2ms;
/// How much the pod may send before the link gets its turn to write.
constexpr std::size_t bytes_per_turn = 256 << 10;

/// The packet itself if it has those ends already, and otherwise a view of `storage`.
std::string_view with_ends(const net::packet& original, const net::flow& ends, std::string& storage) {
  if (original.ends == ends) return original.whole;
  storage = original.whole;
  net::translate(storage, original, ends);
  return storage;
}

}  // namespace

result<std::unique_ptr<client>> client::start(setup given, const io::file& pod_network, gateway::gateway& way_out) {
  auto device = interface::open(pod_network, way_out.network(), given.pod);
  if (!device) return std::unexpected(device.error());
  return std::unique_ptr<client>(new client(std::move(given), std::move(*device), pod_network, way_out));
}

client::client(setup given, interface device, const io::file& pod_network, gateway::gateway& way_out)
    : pod_(given.pod),
      dial_(std::move(given.dial)),
      gateway_(&way_out),
      interface_(std::move(device)),
      names_(std::move(given.names), way_out, pod_network, tasks_),
      direct_(pod_, std::move(given.machine),
              {.introduce =
                   [this](const packet_link::introduction& own) {
                     send({.type = message_type::introduction, .payload = stored::encode(own)}, {});
                   },
               .take =
                   [this](const net::address& peer, const packet_link::message& next) {
                     const auto received = net::parse_packet(next.payload);
                     if (next.type == message_type::packet && received && received->sender == peer)
                       deliver(next, *received);
                   }},
              tasks_) {
  tasks_.supervise("the packet link", [this] { return maintain_link(); }, {.max_failures = INT_MAX});
  tasks_.supervise("the cluster's network", [this] { return read_packets(); });
}

void client::set_not_ready(const std::string& why) {
  if (std::exchange(why_not_ready_, why) != why) changed_.notify();
}

task<> client::maintain_link() {
  io::backoff waits(max_redial_pause);
  for (;; co_await io::sleep_for(waits.next())) {
    const auto peer = co_await dial_();
    if (!peer) {
      set_not_ready(one_line(peer.error().message, 250));
      continue;
    }
    const auto began = steady_now();
    const packet_link::link::options options{.sends_pings = true, .max_payload = packet_link::max_settings_message};
    link_ = std::make_shared<packet_link::link>(*peer, options);
    const io::on_exit forget([this] { link_.reset(); });
    co_await packet_link::link::run(link_, std::bind_front(&client::take_from_switch, this));
    if (steady_now() > began + healthy_lifetime) waits.reset();
  }
}

void client::take_from_switch(const packet_link::message& next) {
  if (next.type == message_type::packet || next.type == message_type::admitted) {
    if (const auto received = net::parse_packet(next.payload)) deliver(next, *received);
  } else if (next.type == message_type::route) {
    follow_route(next);
  } else if (next.type == message_type::settings) {
    follow_settings(next.payload);
  } else if (next.type == message_type::introduction) {
    if (const auto theirs = stored::decode<packet_link::introduction>(next.payload)) direct_.handle(*theirs);
  }
}

void client::follow_settings(std::string_view json) {
  auto settings = stored::decode<packet_link::pod_settings>(json);
  if (!settings) return set_not_ready("the daemon's settings cannot be read: " + settings.error().message);
  settings_ = std::move(*settings);
  pool_range_ = net::ipv4_range::parse(settings_.pool_range);
  std::vector<net::ipv4_range> ranges;
  for (const auto& text : settings_.ranges) {
    if (const auto range = net::ipv4_range::parse(text)) ranges.push_back(*range);
  }
  if (const auto server = net::ipv4_range::parse(settings_.cluster_dns)) ranges.push_back(*server);
  ranges = net::merged(std::move(ranges));

  gateway_->follow_cluster({.ranges = ranges, .egress = settings_.egress, .ingress = settings_.ingress});
  const auto routed = interface_.route(ranges);
  names_.follow(settings_, std::move(ranges));
  why_not_ready_ = routed ? one_line(settings_.not_ready, 250) : routed.error().message;
  changed_.notify();
}

void client::follow_route(const packet_link::message& next) {
  using packet_link::route_kind;
  const auto answer = packet_link::read_route(next.payload);
  auto first = answer ? net::parse_packet(answer->packet) : std::nullopt;
  if (!answer || !first || first->sender != pod_) return;
  const auto ends = flows_.learn(*answer, *first, steady_now());
  watch_expiry();
  if (answer->kind == route_kind::cluster) return;

  // The switch has sent the packet back.
  std::string storage;
  first = net::parse_packet(with_ends(*first, ends, storage));
  if (!first) return;
  if (answer->kind == route_kind::refused) {
    const auto refusal =
        first->is_syn() ? net::make_reset(*first) : net::make_unreachable(*first, net::unreachable::port);
    if (const auto packet = net::parse_packet(refusal)) interface_.write(*packet, packet->ends, 0);
    return;
  }
  carry_out(flows_.routed(ends), *first, next.segment_size);
}

void client::deliver(const packet_link::message& next, const net::packet& received) {
  if (received.ends.destination.address() != pod_) return;
  const auto ends = flows_.to_pod(received, next.type == message_type::admitted, steady_now());
  if (!ends) return;
  watch_expiry();
  interface_.write(received, *ends, next.segment_size);
}

task<> client::read_packets() {
  while (co_await interface_.await_readable()) read_some_packets();
}

bool client::read_some_packets() {
  std::size_t bytes = 0;
  const interface::packet_handler take = [&](const net::packet& sent, std::uint16_t segment_size) {
    bytes += sent.whole.size();
    take_from_pod(sent, segment_size);
  };
  for (int count = 0; count < gateway::packets_per_turn && bytes < bytes_per_turn; ++count) {
    if (!interface_.read(take)) return false;
  }
  return true;
}

void client::take_from_pod(const net::packet& sent, std::uint16_t segment_size) {
  if (sent.sender != pod_ || names_.intercept(sent, flows_)) return;
  carry_out(flows_.from_pod(sent, steady_now()), sent, segment_size);
}

void client::carry_out(const outbound& step, const net::packet& sent, std::uint16_t segment_size) {
  const auto destination = step.ends.destination.address();
  std::string storage;
  switch (step.what) {
    case outbound::step::drop: return;
    case outbound::step::via_machine:
      // Anybody who can write an EndpointSlice chooses this address, and must not get at the machine's loopback.
      if (net::is_routable_unicast(destination)) gateway_->forward(sent, step.ends.destination);
      return;
    case outbound::step::loop_back: return interface_.write(sent, step.ends, segment_size);
    case outbound::step::ask_switch: {
      auto first = step.opening;
      first.packet = with_ends(sent, step.ends, storage);
      return send({message_type::opening, segment_size, packet_link::encode(first)}, destination);
    }
    case outbound::step::send: break;
  }
  const packet_link::message next{message_type::packet, segment_size, with_ends(sent, step.ends, storage)};
  const bool is_for_the_pool = pool_range_ && pool_range_->contains(net::number_of(destination));
  auto* const direct = step.may_go_direct && is_for_the_pool ? direct_.link_to(destination) : nullptr;
  if (direct == nullptr) return send(next, destination);
  // One pod's flows share this link, so that a bulk transfer delays none of the others.
  direct->send(next, (std::uint32_t{step.ends.source.port()} << 16) | step.ends.destination.port());
}

void client::send(packet_link::message next, const net::address& destination) const {
  if (link_) link_->send(next, net::number_of(destination));
}

void client::watch_expiry() {
  if (!std::exchange(is_expiring_, true)) tasks_.spawn("the expiry of the cluster's flows", expire_flows());
}

task<> client::expire_flows() {
  const io::on_exit stop([this] { is_expiring_ = false; });
  while (flows_.size() > 0) {
    co_await io::sleep_for(expiry_period);
    flows_.expire(steady_now());
  }
}

task<> client::drain(instant deadline) {
  while (steady_now() < deadline) {
    const bool has_unread_packets = read_some_packets();
    const bool are_links_idle = (!link_ || link_->is_idle()) && direct_.is_idle();
    if (!has_unread_packets && are_links_idle && !gateway_->has_unacknowledged_output()) break;
    co_await io::sleep_for(drain_period);
  }
}

}  // namespace interlink::cluster
