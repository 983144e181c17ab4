#pragma once

#include "condor/client.hpp"
#include "node/snapshot.hpp"

namespace interlink::node {

/// Asks the collector for its slots, and remembers between queries which machine resources to ask for.
class collector {
 public:
  collector(condor::client& tools, std::function<bool(std::string_view)> is_our_job)
      : tools_(&tools), is_our_job_(std::move(is_our_job)) {}

  /// What the collector lists now. Falls back to the installed totals where the JSON cannot be had.
  task<result<snapshot>> look(config::inventory_settings rules);

 private:
  task<result<snapshot>> query_ads(const config::inventory_settings* rules);
  task<result<snapshot>> query_totals(const config::inventory_settings* rules);

  condor::client* tools_;
  std::function<bool(std::string_view)> is_our_job_;
  strings adapters_;  // sorted
  bool warned_of_fallback_ = false;
};

/// The inventory's JSON, written between turns of the loop. `problem`, if any, becomes its warning.
task<std::string> write_inventory(std::shared_ptr<const snapshot> pool, std::string problem);

}  // namespace interlink::node
