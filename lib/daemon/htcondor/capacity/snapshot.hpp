#pragma once

#include <functional>
#include <set>

#include "daemon/planner/job.hpp"

/// What one query of the collector found: the pool's slots, summed by machine. Plain data, with no IO.
namespace interlink::capacity {

/// Counts of devices, by the name of their Kubernetes resource.
using device_counts = std::map<std::string, std::int64_t, std::less<>>;

void add_to(plan::resources& sum, const plan::resources& more);

/// The resources of some slots.
struct slot_resources {
  plan::resources amounts;
  device_counts devices;  // GPUs by vendor, and interconnect adapters

  void add(const slot_resources& more);
  /// Zero for a device that these slots do not have.
  [[nodiscard]] std::int64_t count_of(std::string_view resource) const;
};

/// What a machine has installed. Machines that are alike share one.
struct machine_hardware {
  std::vector<config::gpu_model> gpus;
  strings storage_classes;
  std::string fabric;
  strings hca_families;
  auto operator<=>(const machine_hardware&) const = default;
};

/// The sum of one execute machine's slots.
struct execute_node {
  struct adapter {
    std::string resource;
    std::int64_t total = 0;
    std::int64_t free = 0;
  };

  plan::resources total;
  plan::resources free;
  const machine_hardware* hardware = nullptr;  // one of the snapshot's `hardware_kinds`
  std::vector<adapter> adapters;
};

/// The slot sizes that no other slot exceeds in every respect. Past a bound it errs towards "fits".
class largest_slots {
 public:
  void add(const plan::resources& slot);
  /// Whether one slot has all of `needs`.
  [[nodiscard]] bool fit(const plan::resources& needs) const;
  /// The most that any one slot has of each resource.
  [[nodiscard]] plan::resources peak() const;
  [[nodiscard]] bool empty() const { return sizes_.empty(); }

 private:
  std::vector<plan::resources> sizes_;
};

/// Its machines point into it, so it may be moved but must not be copied.
struct snapshot {
  bool detailed = true;          // false if only the installed totals are known, which then also stand for what is free
  std::size_t listed_slots = 0;  // static and partitionable ones, which do not come and go with jobs
  std::size_t excluded_slots = 0;  // those of them that Inventory.Exclude.Nodes names
  std::map<std::string, execute_node, std::less<>> machines;
  std::set<machine_hardware> hardware_kinds;
  slot_resources total;
  slot_resources free;
  slot_resources held;  // by this daemon's running jobs
  slot_resources kept;  // by idle claims that its next jobs can use
  largest_slots largest;
  largest_slots largest_free;
};

/// Whose claims a survey takes for this daemon's. By default, none.
struct own_claims {
  std::function<bool(std::string_view global_job_id)> has_job = [](auto /*job*/) { return false; };
  std::function<bool(std::string_view schedd, std::string_view user)> is_submitter = [](auto... /*names*/) {
    return false;
  };
};

/// Why a job with these needs has no slot; empty if the snapshot cannot tell. `matching` are the slots, busy or not,
/// that may meet its requirements; null if those are not known.
std::string explain_wait(const snapshot& pool, const plan::resources& needs, const largest_slots* matching = nullptr);

}  // namespace interlink::capacity
