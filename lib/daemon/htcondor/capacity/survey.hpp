#pragma once

#include <memory>

#include "daemon/htcondor/capacity/snapshot.hpp"
#include "daemon/htcondor/tools/ads.hpp"

namespace re2 {
class RE2;
}

namespace interlink::capacity {

/// Builds a snapshot from slot ads as they arrive, at a small and constant cost for each. An ad may hold anything:
/// what is missing or absurd counts as zero, and every list is bounded.
class survey {
 public:
  /// `adapters` are the interconnect resources that earlier surveys came across.
  survey(config::inventory_settings rules, strings adapters, own_claims ours);
  ~survey();

  /// What to ask the collector for.
  [[nodiscard]] strings attributes() const;
  void add(const condor::ad& slot);

  /// What a slot has when it runs nothing, and the attributes that tell.
  static plan::resources installed_size(const condor::ad& slot);
  static strings size_attributes();

  /// The columns of the lines that `add_line` reads, for a pool whose JSON cannot be had.
  static strings columns();
  /// False if it is not such a line.
  bool add_line(std::string_view line);

  /// The interconnect resources that the slots have. If one was not asked for, its counts are missing.
  [[nodiscard]] const std::set<std::string>& adapters_seen() const { return adapters_seen_; }
  /// Ends the survey.
  snapshot take() { return std::move(found_); }

 private:
  using pattern = std::unique_ptr<re2::RE2>;
  /// A partitionable slot gives resources away to its dynamic slots, so it has two amounts of each.
  enum class measure : std::uint8_t { installed, current };

  /// Counts a slot of this host. Null if the machine is excluded, or beyond the bounds.
  execute_node* admit_slot(const std::string& machine_name);
  [[nodiscard]] bool runs_our_job(const condor::ad& slot) const;
  [[nodiscard]] bool is_kept_for_us(const condor::ad& slot) const;
  [[nodiscard]] bool hides_storage(const std::string& machine_name, const std::string& storage_class) const;
  [[nodiscard]] machine_hardware read_hardware(const condor::ad& slot, const std::string& machine_name,
                                               bool has_gpus) const;
  [[nodiscard]] slot_resources read_resources(const condor::ad& slot, measure which) const;
  void record_adapters(const std::string& machine_resources);
  void add_resources(execute_node& host, const slot_resources& total, const slot_resources& free);

  config::inventory_settings rules_;
  strings adapters_;
  own_claims ours_;
  std::vector<pattern> excluded_machines_;
  std::vector<pattern> storage_filters_;  // one for each of `rules_.excluded_storage`
  std::set<std::string> adapters_seen_;
  std::string last_machine_resources_;
  snapshot found_;
};

}  // namespace interlink::capacity
