#include "agent/forwarder.hpp"

#include <unistd.h>

#include <cstring>

namespace interlink::agent {
namespace {

constexpr std::size_t offload_header_size = sizeof(net::offload_header);
/// What is read in one turn of the loop, and so leaves in one write to the link.
constexpr std::size_t max_batch_packets = 64;
constexpr std::size_t max_batch_bytes = 128 << 10;

bool is_ipv4(std::string_view packet) { return !packet.empty() && static_cast<unsigned char>(packet[0]) >> 4 == 4; }

}  // namespace

std::string describe(const drop_counts& drops) {
  strings parts;
  const auto add = [&parts](std::size_t count, std::string_view cause) {
    if (count > 0) parts.push_back(cat(count, " ", cause));
  };
  add(drops.no_link, "without a link");
  add(drops.queue_full, "in the link's queue");
  add(drops.unsupported, "of an unsupported kind");
  add(drops.outside_range, "outside the pool's range");
  add(drops.device_refused, "refused by the device");
  return join(parts, ", ");
}

task<> forwarder::read_device(std::shared_ptr<forwarder> self) {
  while (co_await self->device_.await_readable()) io::isolate_call("a packet", [&self] { self->read_batch(); });
}

void forwarder::read_batch() {
  std::size_t bytes = 0;
  for (std::size_t count = 0; count < max_batch_packets && bytes < max_batch_bytes; ++count) {
    const auto size = read(device_.descriptor(), frame_.data(), frame_.size());
    if (size < 0 && errno == EAGAIN) return;
    // Somebody has removed the device.
    if (size <= 0) return device_.close();
    std::string_view frame(frame_.data(), static_cast<std::size_t>(size));
    bytes += frame.size();
    if (frame.size() < offload_header_size) continue;
    net::offload_header header;
    std::memcpy(&header, frame.data(), offload_header_size);
    send_to_pool(header, frame.substr(offload_header_size));
  }
}

void forwarder::send_to_pool(const net::offload_header& header, std::string_view bytes) {
  // The kernel looks for IPv6 routers on each new device.
  if (!is_ipv4(bytes)) return;
  std::optional<std::string> datagram;
  if (net::is_fragment(bytes)) {
    datagram = fragments_.add(bytes, steady_now());
    if (!datagram) return;
    bytes = *datagram;
  }
  const auto packet = net::parse_packet(bytes);
  const auto segment_size = net::segment_size_in(header);
  const auto link = link_.lock();
  if (!packet || !segment_size) {
    ++drops_.unsupported;
  } else if (const auto pod = net::number_of(packet->ends.destination.address()); !range_.contains(pod)) {
    ++drops_.outside_range;
  } else if (!link || link->has_ended()) {
    ++drops_.no_link;
  } else {
    link->send({.segment_size = *segment_size, .payload = packet->whole}, pod);
  }
}

task<> forwarder::serve_link(std::shared_ptr<forwarder> self, std::shared_ptr<io::connection> peer) {
  const auto count_drops = [self](std::size_t count) { self->drops_.queue_full += count; };
  const packet_link::link::options options{.sends_pings = true, .count_drops = count_drops};
  const auto link = std::make_shared<packet_link::link>(std::move(peer), options);
  self->link_ = link;
  co_await packet_link::link::run(link, [&self](const packet_link::message& next) { self->write_to_device(next); });
}

void forwarder::write_to_device(const packet_link::message& next) {
  if (next.type != packet_link::message_type::packet) return;
  const auto packet = net::parse_packet(next.payload);
  if (!packet || !packet->sender.is_v4()) {
    ++drops_.unsupported;
    return;
  }
  if (!range_.contains(net::number_of(packet->sender))) {
    ++drops_.outside_range;
    return;
  }
  const auto copy = std::span(frame_).subspan(offload_header_size, packet->whole.size());
  packet->whole.copy(copy.data(), copy.size());
  const auto header = net::finish_for_kernel(copy, *packet, next.segment_size);
  std::memcpy(frame_.data(), &header, offload_header_size);
  if (write(device_.descriptor(), frame_.data(), offload_header_size + copy.size()) < 0) ++drops_.device_refused;
}

}  // namespace interlink::agent
