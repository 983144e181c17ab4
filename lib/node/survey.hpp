#pragma once

#include <functional>
#include <memory>
#include <set>

#include "condor/ads.hpp"
#include "plan/job.hpp"

namespace re2 {
class RE2;
}

/// One look at the pool: its slots' ads, summed by machine as they arrive.
namespace interlink::node {

/// Counts of devices, by the name of their Kubernetes resource.
using device_counts = std::map<std::string, std::int64_t, std::less<>>;

struct supply {
  plan::resources amounts;
  device_counts devices;  // GPUs by vendor, and interconnect adapters

  void add(const supply& more);
};

/// What a machine is fitted with. Machines that are alike share one.
struct equipment {
  std::vector<config::gpu_model> gpus;
  strings storage_classes;
  std::string fabric;
  strings hca_families;
  auto operator<=>(const equipment&) const = default;
};

struct machine {
  plan::resources total;
  plan::resources free;
  const equipment* fitted = nullptr;
  struct adapter {
    std::string resource;
    std::int64_t total = 0;
    std::int64_t free = 0;
  };
  std::vector<adapter> adapters;
};

/// The slot sizes that no other slot exceeds in every respect. Past a bound it errs towards "fits".
class largest_slots {
 public:
  void add(const plan::resources& slot);
  [[nodiscard]] bool fit(const plan::resources& needs) const;
  /// The most that any one slot has of each resource.
  [[nodiscard]] plan::resources peak() const;

 private:
  std::vector<plan::resources> sizes_;
};

struct snapshot {
  bool detailed = true;  // false if only the installed totals are known, which then also stand for what is free
  std::size_t excluded_slots = 0;
  std::map<std::string, machine, std::less<>> machines;
  std::set<equipment> equipment_kinds;
  supply total;
  supply free;
  supply held;  // by this daemon's running jobs
  largest_slots largest;
  largest_slots largest_free;
};

/// Builds a snapshot, at a small and constant cost for each slot.
class survey {
 public:
  /// `adapters` are the interconnect resources that earlier surveys came across.
  survey(config::inventory_settings rules, strings adapters, std::function<bool(std::string_view)> is_our_job);
  ~survey();

  /// What to ask the collector for.
  [[nodiscard]] strings attributes() const;
  void add(const condor::ad& slot);
  /// The columns of the lines that `add_line` reads, for a pool whose JSON cannot be had.
  static strings columns();
  /// False if it is not such a line.
  bool add_line(std::string_view line);

  /// The interconnect resources that the slots have. If one was not asked for, its counts are missing.
  [[nodiscard]] const std::set<std::string>& adapters_seen() const { return adapters_seen_; }
  snapshot take() { return std::move(found_); }

 private:
  using pattern = std::unique_ptr<re2::RE2>;

  machine* find_machine(const std::string& name);
  [[nodiscard]] equipment read_equipment(const condor::ad& slot, const std::string& name, bool has_gpus) const;
  [[nodiscard]] supply read_supply(const condor::ad& slot, bool installed) const;
  void note_adapters(const std::string& resources);
  void count(machine& host, const supply& total, const supply& free);

  config::inventory_settings rules_;
  strings adapters_;
  std::function<bool(std::string_view)> is_our_job_;
  std::vector<pattern> excluded_;
  std::vector<pattern> storage_filters_;
  std::set<std::string> adapters_seen_;
  std::string last_resources_;
  snapshot found_;
};

/// Why a job with these needs has no slot; empty if the snapshot cannot tell.
std::string explain_wait(const snapshot& pool, const plan::resources& needs);

}  // namespace interlink::node
