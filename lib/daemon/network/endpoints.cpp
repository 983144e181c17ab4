#include "daemon/network/endpoints.hpp"

#include <algorithm>

namespace interlink::network {
namespace {

/// The last step of SplitMix64: each bit of the result depends on all of the number's.
std::uint64_t mixed(std::uint64_t number) {
  number = (number ^ (number >> 30)) * 0xbf58476d1ce4e5b9;
  number = (number ^ (number >> 27)) * 0x94d049bb133111eb;
  return number ^ (number >> 31);
}

std::uint64_t packed(std::uint32_t address, std::uint16_t port) { return (std::uint64_t{address} << 16) | port; }

}  // namespace

std::vector<backend> backends_of(const cluster_index& cluster, const cluster_service& service, net::protocol transport,
                                 std::uint16_t port) {
  const auto called = std::ranges::find_if(
      service.ports, [&](const named_port& each) { return each.number == port && each.transport == transport; });
  if (called == service.ports.end()) return {};

  std::vector<backend> ready;
  std::vector<backend> terminating;
  for (const auto* slice : cluster.slices_of(service)) {
    const auto target = std::ranges::find_if(
        slice->ports, [&](const named_port& each) { return each.name == called->name && each.transport == transport; });
    if (target == slice->ports.end()) continue;
    for (const auto& each : slice->endpoints) {
      if (service.is_local && each.node != cluster.own_node()) continue;
      (each.is_ready ? ready : terminating).push_back({each.address, target->number});
    }
  }
  if (ready.empty()) return terminating;
  return ready;
}

std::optional<backend> choose_backend(const cluster_index& cluster, const cluster_service& service,
                                      const net::flow& ends, const packet_link::opening& first) {
  const auto candidates = backends_of(cluster, service, ends.transport, ends.destination.port());
  if (candidates.empty()) return std::nullopt;

  const backend previous{net::number_of(first.previous.address()), first.previous.port()};
  const bool is_within_affinity = first.age_seconds < service.affinity_seconds;
  if (previous.port != 0 && (first.is_same_flow || is_within_affinity)) {
    if (std::ranges::contains(candidates, previous)) return previous;
    // The last flow may have been to another port of the Service.
    const auto same_pod = std::ranges::find(candidates, previous.address, &backend::address);
    if (same_pod != candidates.end()) return *same_pod;
  }

  // With affinity, a client's first flows must agree although none of them has been answered.
  const bool begins_affinity = service.affinity_seconds != 0 && previous.port == 0;
  const auto caller = mixed(packed(net::number_of(ends.source.address()), begins_affinity ? 0 : ends.source.port()));
  // Rendezvous hashing, which the order of the candidates does not affect.
  const auto weight = [&](const backend& each) {
    return std::pair(mixed(caller ^ packed(each.address, begins_affinity ? 0 : each.port)), each.port);
  };
  return std::ranges::max(candidates, {}, weight);
}

}  // namespace interlink::network
