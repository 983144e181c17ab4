#include "runner/lifecycle/storage_limits.hpp"

#include <algorithm>
#include <array>

namespace interlink::lifecycle {
namespace {

std::string with_suffix(std::int64_t bytes, std::int64_t step, std::span<const char* const> suffixes) {
  std::size_t power = 0;
  for (; power + 1 < suffixes.size() && bytes % step == 0; ++power) bytes /= step;
  return cat(bytes, suffixes[power]);
}

/// The plan has only the number, so this is the shorter of its two spellings.
std::string as_quantity(std::int64_t bytes) {
  const auto binary = with_suffix(bytes, 1024, std::array{"", "Ki", "Mi", "Gi", "Ti"});
  const auto decimal = with_suffix(bytes, 1000, std::array{"", "k", "M", "G", "T"});
  return decimal.size() < binary.size() ? decimal : binary;
}

std::int64_t capped_sum(std::int64_t left, std::int64_t right) { return left + std::min(right, INT64_MAX - left); }

}  // namespace

std::int64_t pod_storage_limit(const plan::pod_plan& plan) {
  std::int64_t lasting = 0;
  std::int64_t peak = 0;
  for (const auto& each : plan.containers) {
    const auto running = capped_sum(lasting, each.storage_limit);
    peak = std::max(peak, running);
    if (each.role != k8s::container_role::init) lasting = running;
  }
  return peak;
}

bool has_storage_limit(const plan::pod_plan& plan) {
  const auto is_limited = [](const plan::volume& each) { return each.size_limit > 0; };
  return pod_storage_limit(plan) > 0 || std::ranges::any_of(plan.volumes, is_limited);
}

std::optional<std::string> exceeded_storage_limit(const plan::pod_plan& plan, const storage_usage& usage) {
  std::int64_t total = 0;
  for (const auto& volume : plan.volumes) {
    const auto used = usage.empty_dirs.find(volume.name);
    if (used == usage.empty_dirs.end()) continue;
    if (volume.size_limit > 0 && used->second > volume.size_limit) {
      return cat("Usage of EmptyDir volume ", quote(volume.name), " exceeds the limit ",
                 quote(as_quantity(volume.size_limit)), ". ");
    }
    if (!volume.in_memory) total += used->second;
  }

  for (const auto& [name, used] : usage.layers) total += used;
  if (const auto limit = pod_storage_limit(plan); limit > 0 && total > limit)
    return cat("Pod ephemeral local storage usage exceeds the total limit of containers ", as_quantity(limit), ". ");

  for (const auto& each : plan.containers) {
    const auto used = usage.layers.find(each.name);
    if (each.storage_limit == 0 || used == usage.layers.end() || used->second <= each.storage_limit) continue;
    return cat("Container ", each.name, " exceeded its local ephemeral storage limit ",
               quote(as_quantity(each.storage_limit)), ". ");
  }
  return std::nullopt;
}

}  // namespace interlink::lifecycle
