#include "daemon/jobs/journals/log_budget.hpp"

#include <fcntl.h>

#include <algorithm>
#include <numeric>

#include "common/util/log.hpp"

namespace interlink::journals {
namespace {

/// The end of any journal this long holds a snapshot.
constexpr std::uint64_t min_retained_bytes = 2 * journal::snapshot_interval;

/// Returns what they take afterwards.
std::uint64_t trim_all(const std::string& directory, std::uint64_t limit) {
  const auto names = io::list_directory(directory);
  std::vector<std::uint64_t> sizes;
  for (const auto& name : names) {
    const auto file = io::open(cat(directory, "/", name), O_RDONLY);
    sizes.push_back(file ? file->size() - first_data(*file) : 0);
  }
  const auto total = [&] { return std::accumulate(sizes.begin(), sizes.end(), std::uint64_t{0}); };
  if (total() <= limit) return total();
  // Well under the limit, so that this is not done again at once.
  const auto share = std::max(fair_share(sizes, limit - (limit / 8)), min_retained_bytes);
  for (std::size_t index = 0; index < names.size(); ++index) {
    if (sizes[index] > share && drop_oldest(cat(directory, "/", names[index]), share)) sizes[index] = share;
  }
  return total();
}

}  // namespace

std::uint64_t fair_share(std::vector<std::uint64_t> sizes, std::uint64_t limit) {
  std::ranges::sort(sizes);
  for (auto left = sizes.size(); const auto size : sizes) {
    if (size > limit / left) return limit / left;
    limit -= size;
    --left;
  }
  return UINT64_MAX;
}

void log_budget::record_growth(const journal_update& found) {
  upper_bound_ += found.growth;
  if (std::cmp_greater(upper_bound_, config_->max_total_log_bytes)) grown_.notify();
  if (!found.trim_error.empty() && !std::exchange(has_warned_, true))
    log::warning(found.trim_error, "; MaxPodLogSize and MaxTotalLogSize cannot be kept on this file system");
}

task<> log_budget::enforce() {
  for (;; co_await grown_.wait_until()) {
    const auto began = steady_now();
    const auto limit = static_cast<std::uint64_t>(config_->max_total_log_bytes);
    std::uint64_t total = 0;
    upper_bound_ = 0;
    co_await io::offload([&] { total = trim_all(directory_, limit); });
    upper_bound_ += total;
    co_await io::sleep_for(std::max<duration>(1s, 20 * (steady_now() - began)));
  }
}

}  // namespace interlink::journals
