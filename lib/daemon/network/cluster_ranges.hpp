#pragma once

#include <map>
#include <memory>
#include <unordered_map>

#include "common/net/ranges.hpp"

namespace interlink::network {

inline constexpr std::size_t max_cluster_ranges = 16384;

/// The addresses that runners send to the switch: the ranges that the cluster declares, and the /24 around each pod or
/// Service outside those, since many network plugins declare none. No IO.
class cluster_ranges {
 public:
  /// All of these count, so what was added twice must be removed twice.
  void add_range(const net::ipv4_range& range);
  void remove_range(const net::ipv4_range& range);
  void add_host(std::uint32_t host);
  void remove_host(std::uint32_t host);

  /// As CIDRs. They are computed only if a range or a /24 has come or gone, and the pointer changes only with them.
  const std::shared_ptr<const strings>& current();

 private:
  void count_block_of(std::uint32_t host, int change);
  void rebuild_blocks();

  std::map<net::ipv4_range, int> ranges_;
  std::unordered_map<std::uint32_t, int> hosts_;
  bool have_ranges_changed_ = false;  // the next two are out of date
  std::vector<net::ipv4_range> declared_;
  std::unordered_map<std::uint32_t, int> blocks_;  // the hosts outside `declared_`, by the first address of their /24
  bool have_blocks_changed_ = false;
  std::shared_ptr<const strings> current_ = std::make_shared<const strings>();
};

}  // namespace interlink::network
