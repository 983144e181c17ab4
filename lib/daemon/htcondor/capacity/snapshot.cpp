#include "daemon/htcondor/capacity/snapshot.hpp"

#include <algorithm>

namespace interlink::capacity {
namespace {

constexpr std::size_t max_slot_sizes = 256;

/// The smallest slot that covers both.
plan::resources upper_bound_of(const plan::resources& left, const plan::resources& right) {
  return {.cpus = std::max(left.cpus, right.cpus),
          .memory_mib = std::max(left.memory_mib, right.memory_mib),
          .disk_kib = std::max(left.disk_kib, right.disk_kib),
          .gpus = std::max(left.gpus, right.gpus)};
}

bool covers(const plan::resources& slot, const plan::resources& needs) { return upper_bound_of(slot, needs) == slot; }

std::string counted(std::int64_t count, std::string_view noun) {
  if (count == 1) return cat("1 ", noun);
  return cat(count, " ", noun, "s");
}

std::string describe_memory(std::int64_t mebibytes) { return cat(mebibytes, "Mi of memory"); }

std::string describe_disk(std::int64_t kibibytes) {
  const auto mebibytes_rounded_up = (kibibytes + 1023) / 1024;
  return cat(mebibytes_rounded_up, "Mi of disk");
}

/// Such as "2 CPUs, 512Mi of memory and 1 GPU".
std::string describe_needs(const plan::resources& needs) {
  strings parts{counted(needs.cpus, "CPU"), describe_memory(needs.memory_mib)};
  if (needs.disk_kib > 0) parts.push_back(describe_disk(needs.disk_kib));
  if (needs.gpus > 0) parts.push_back(counted(needs.gpus, "GPU"));

  const auto last = std::move(parts.back());
  parts.pop_back();
  return cat(join(parts, ", "), " and ", last);
}

std::string no_machine_has(std::string_view wanted, std::string_view largest) {
  return cat("no machine has ", wanted, "; the largest slot has ", largest);
}

}  // namespace

void add_to(plan::resources& sum, const plan::resources& more) {
  sum.cpus += more.cpus;
  sum.memory_mib += more.memory_mib;
  sum.disk_kib += more.disk_kib;
  sum.gpus += more.gpus;
}

void slot_resources::add(const slot_resources& more) {
  add_to(amounts, more.amounts);
  for (const auto& [resource, count] : more.devices) devices[resource] += count;
}

std::int64_t slot_resources::count_of(std::string_view resource) const {
  const auto found = devices.find(resource);
  if (found == devices.end()) return 0;
  return found->second;
}

void largest_slots::add(const plan::resources& slot) {
  if (fit(slot)) return;
  std::erase_if(sizes_, [&](const plan::resources& other) { return covers(slot, other); });
  if (sizes_.size() < max_slot_sizes) {
    sizes_.push_back(slot);
  } else {
    // The last size grows to stand for both.
    sizes_.back() = upper_bound_of(sizes_.back(), slot);
  }
}

bool largest_slots::fit(const plan::resources& needs) const {
  return std::ranges::any_of(sizes_, [&](const plan::resources& slot) { return covers(slot, needs); });
}

plan::resources largest_slots::peak() const {
  plan::resources maximum;
  for (const auto& slot : sizes_) maximum = upper_bound_of(maximum, slot);
  return maximum;
}

std::string explain_wait(const snapshot& pool, const plan::resources& needs, const largest_slots* matching) {
  if (pool.machines.empty()) {
    if (pool.excluded_slots > 0) return "Inventory.Exclude.Nodes excludes every machine";
    return "the pool has no machines";
  }

  const auto maximum = pool.largest.peak();
  if (needs.cpus > maximum.cpus) return no_machine_has(counted(needs.cpus, "CPU"), cat(maximum.cpus));
  if (needs.memory_mib > maximum.memory_mib) {
    return no_machine_has(describe_memory(needs.memory_mib), cat(maximum.memory_mib, "Mi"));
  }
  if (needs.disk_kib > maximum.disk_kib) {
    return no_machine_has(describe_disk(needs.disk_kib), cat(maximum.disk_kib / 1024, "Mi"));
  }

  // The totals say nothing of GPUs, or of what is free.
  if (!pool.detailed) return {};
  if (needs.gpus > maximum.gpus) return no_machine_has(counted(needs.gpus, "GPU"), cat(maximum.gpus));
  if (!pool.largest.fit(needs)) return cat("no machine has ", describe_needs(needs), " together");
  if (matching != nullptr && matching->empty()) return "no machine meets its requirements, busy or not";
  if (matching != nullptr && !matching->fit(needs))
    return cat("no machine that meets its requirements has ", describe_needs(needs));
  if (!pool.largest_free.fit(needs)) {
    const bool keeps_claims = pool.kept.amounts.cpus > 0;
    return cat("the machines that have ", describe_needs(needs), " are busy",
               keeps_claims ? ", and the slots that earlier pods have kept are too small (Job.KeepClaimSeconds)" : "");
  }
  return "a slot of its size is free, so it awaits its turn or a machine that meets its requirements";
}

}  // namespace interlink::capacity
