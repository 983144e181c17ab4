#include "node/survey.hpp"

namespace interlink::node {
namespace {

std::string counted(std::int64_t count, std::string_view noun) { return cat(count, " ", noun, count == 1 ? "" : "s"); }

std::string disk_mebibytes(std::int64_t kibibytes) { return cat((kibibytes + 1023) / 1024, "Mi"); }

std::string describe_needs(const plan::resources& needs) {
  strings parts{counted(needs.cpus, "CPU"), cat(needs.memory_mib, "Mi of memory")};
  if (needs.disk_kib > 0) parts.push_back(disk_mebibytes(needs.disk_kib) + " of disk");
  if (needs.gpus > 0) parts.push_back(counted(needs.gpus, "GPU"));
  return cat(join(std::span(parts).first(parts.size() - 1), ", "), " and ", parts.back());
}

}  // namespace

std::string explain_wait(const snapshot& pool, const plan::resources& needs) {
  if (pool.machines.empty()) {
    return pool.excluded_slots > 0 ? "Inventory.Exclude.Nodes excludes every machine" : "the pool has no machines";
  }
  const auto most = pool.largest.peak();
  const auto lacking = [](const std::string& wanted, const std::string& largest) {
    return cat("no machine has ", wanted, "; the largest slot has ", largest);
  };
  if (needs.cpus > most.cpus) return lacking(counted(needs.cpus, "CPU"), cat(most.cpus));
  if (needs.memory_mib > most.memory_mib) {
    return lacking(cat(needs.memory_mib, "Mi of memory"), cat(most.memory_mib, "Mi"));
  }
  if (needs.disk_kib > most.disk_kib) {
    return lacking(disk_mebibytes(needs.disk_kib) + " of disk", cat(most.disk_kib / 1024, "Mi"));
  }
  if (!pool.detailed) return {};
  if (needs.gpus > most.gpus) return lacking(counted(needs.gpus, "GPU"), cat(most.gpus));
  if (!pool.largest.fit(needs)) return cat("no machine has ", describe_needs(needs), " together");
  if (!pool.largest_free.fit(needs)) return cat("the machines that have ", describe_needs(needs), " are busy");
  return "a slot of its size is free, so it awaits its turn or a machine that meets its requirements";
}

}  // namespace interlink::node
