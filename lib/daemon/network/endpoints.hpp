#pragma once

#include "common/packet_link/messages.hpp"
#include "daemon/network/cluster_index.hpp"

/// What kube-proxy does for a node's pods. No IO.
namespace interlink::network {

/// Where one port of a Service can lead.
struct backend {
  std::uint32_t address = 0;
  std::uint16_t port = 0;
  auto operator<=>(const backend&) const = default;
};

/// The ready endpoints, or if there are none, those that are terminating and still serve.
std::vector<backend> backends_of(const cluster_index& cluster, const cluster_service& service, net::protocol transport,
                                 std::uint16_t port);

/// The endpoint for a flow to the Service; nothing if it has none on that port. The same question gets the same
/// answer, also from a later daemon, for as long as that endpoint lasts and no other comes.
std::optional<backend> choose_backend(const cluster_index& cluster, const cluster_service& service,
                                      const net::flow& ends, const packet_link::opening& first);

}  // namespace interlink::network
