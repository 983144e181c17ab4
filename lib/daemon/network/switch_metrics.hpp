#pragma once

#include "daemon/network/packet_switch.hpp"

namespace interlink::network {

enum class packet_path : std::uint8_t { pool_to_cluster, cluster_to_pool, pool_to_pool };

/// The switch's counters, each looked up once, since they are used for every packet.
class switch_metrics {
 public:
  switch_metrics();

  void count_packet(packet_path path, std::size_t bytes) const {
    ++*packets_.at(std::to_underlying(path));
    *bytes_.at(std::to_underlying(path)) += bytes;
  }
  void count_route(packet_link::route_kind kind) const { ++*routes_.at(std::to_underlying(kind)); }
  [[nodiscard]] std::uint64_t& drops(drop_cause cause) const { return *drops_.at(std::to_underlying(cause)); }

 private:
  using series = std::vector<std::uint64_t*>;  // by enumerator

  series packets_;
  series bytes_;
  series routes_;
  series drops_;
};

}  // namespace interlink::network
