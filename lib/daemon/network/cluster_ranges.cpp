#include "daemon/network/cluster_ranges.hpp"

#include <utility>

namespace interlink::network {
namespace {

constexpr std::uint8_t block_prefix = 24;

/// True if the key has come or gone.
template <class Counts>
bool change_count(Counts& counts, const typename Counts::key_type& key, int change) {
  const auto [entry, is_new] = counts.try_emplace(key, 0);
  entry->second += change;
  if (entry->second > 0) return is_new;
  counts.erase(entry);
  return true;
}

/// Widens the smallest until they are few enough. The switch sends back to the machine what is not the cluster's.
std::vector<net::ipv4_range> within_the_bound(std::vector<net::ipv4_range> ranges) {
  ranges = net::merged(std::move(ranges));
  for (std::uint8_t longest = 31; ranges.size() > max_cluster_ranges; --longest) {
    for (auto& each : ranges) each = net::ipv4_range::around(each.first, std::min(each.prefix, longest));
    ranges = net::merged(std::move(ranges));
  }
  return ranges;
}

}  // namespace

void cluster_ranges::add_range(const net::ipv4_range& range) {
  if (change_count(ranges_, range, 1)) have_ranges_changed_ = true;
}

void cluster_ranges::remove_range(const net::ipv4_range& range) {
  if (change_count(ranges_, range, -1)) have_ranges_changed_ = true;
}

void cluster_ranges::add_host(std::uint32_t host) {
  if (change_count(hosts_, host, 1)) count_block_of(host, 1);
}

void cluster_ranges::remove_host(std::uint32_t host) {
  if (change_count(hosts_, host, -1)) count_block_of(host, -1);
}

void cluster_ranges::count_block_of(std::uint32_t host, int change) {
  if (have_ranges_changed_ || net::contains(declared_, net::address_from_number(host))) return;
  if (change_count(blocks_, net::ipv4_range::around(host, block_prefix).first, change)) have_blocks_changed_ = true;
}

void cluster_ranges::rebuild_blocks() {
  declared_.clear();
  for (const auto& [range, count] : ranges_) declared_.push_back(range);
  declared_ = net::merged(std::move(declared_));
  blocks_.clear();
  for (const auto& [host, count] : hosts_) count_block_of(host, 1);
  have_blocks_changed_ = true;
}

const std::shared_ptr<const strings>& cluster_ranges::current() {
  if (std::exchange(have_ranges_changed_, false)) rebuild_blocks();
  if (!std::exchange(have_blocks_changed_, false)) return current_;

  auto all = declared_;
  for (const auto& [first, count] : blocks_) all.push_back({first, block_prefix});
  strings texts;
  for (const auto& each : within_the_bound(std::move(all))) texts.push_back(each.text());
  if (texts != *current_) current_ = std::make_shared<const strings>(std::move(texts));
  return current_;
}

}  // namespace interlink::network
