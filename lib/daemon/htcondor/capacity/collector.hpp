#pragma once

#include "daemon/htcondor/capacity/snapshot.hpp"
#include "daemon/htcondor/tools/client.hpp"

namespace interlink::capacity {

/// Asks collectors for their slots, and remembers between queries which machine resources to ask for.
class collector {
 public:
  explicit collector(own_claims ours = {}) : ours_(std::move(ours)) {}

  /// What they list now, with each slot once. Fails only if none answers, and falls back to the installed totals where
  /// no JSON can be had.
  task<result<snapshot>> look(std::vector<condor::client*> pools, config::inventory_settings rules);
  /// The sizes of the slots that meet `constraint`. Fails unless every collector answers.
  static task<result<largest_slots>> sizes_where(std::vector<condor::client*> pools, std::string constraint);

 private:
  task<result<snapshot>> query_ads(std::vector<condor::client*> pools, const config::inventory_settings* rules);
  task<result<snapshot>> query_totals(std::vector<condor::client*> pools, const config::inventory_settings* rules);
  void warn_of_silence(const strings& errors);

  own_claims ours_;
  strings adapters_;  // sorted
  bool warned_of_fallback_ = false;
  strings last_errors_;
};

/// The inventory's JSON, written between turns of the loop. `error_message`, if any, becomes its warning.
task<std::string> write_inventory(std::shared_ptr<const snapshot> pool, std::string error_message);

}  // namespace interlink::capacity
