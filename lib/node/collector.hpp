#pragma once

#include "condor/client.hpp"
#include "node/survey.hpp"

namespace interlink::node {

/// Asks the collector for its slots, and remembers between looks which machine resources to ask for.
class collector {
 public:
  collector(condor::client& tools, std::function<bool(std::string_view)> is_our_job)
      : tools_(&tools), is_our_job_(std::move(is_our_job)) {}

  /// Falls back to the installed totals where the JSON cannot be had.
  task<result<snapshot>> look(config::inventory_settings rules);

 private:
  task<result<snapshot>> look_in_detail(const config::inventory_settings* rules);
  task<result<snapshot>> look_at_totals(const config::inventory_settings* rules);

  condor::client* tools_;
  std::function<bool(std::string_view)> is_our_job_;
  strings adapters_;
  bool fell_back_ = false;
};

/// The inventory's JSON, written between turns of the loop.
task<std::string> write_inventory(std::shared_ptr<const snapshot> pool, std::string problem);

}  // namespace interlink::node
