#include "daemon/htcondor/capacity/collector.hpp"

#include <algorithm>
#include <unordered_set>

#include "common/util/log.hpp"
#include "daemon/htcondor/capacity/inventory.hpp"
#include "daemon/htcondor/capacity/survey.hpp"

namespace interlink::capacity {
namespace {

/// So much work may be done before the loop gets a turn.
constexpr std::size_t machines_per_turn = 500;

}  // namespace

task<result<snapshot>> collector::look(std::vector<condor::client*> pools, config::inventory_settings rules) {
  auto detailed = co_await query_ads(pools, &rules);
  if (detailed) {
    warned_of_fallback_ = false;
    co_return detailed;
  }

  auto totals = co_await query_totals(pools, &rules);
  // If both fail, the first failure is the one to show.
  if (!totals) co_return detailed;
  if (!warned_of_fallback_) log::warning("only the pool's totals are known: ", detailed.error().message);
  warned_of_fallback_ = true;
  co_return totals;
}

task<result<largest_slots>> collector::sizes_where(std::vector<condor::client*> pools, std::string constraint) {
  largest_slots sizes;
  const condor::ad_sink sink = [&sizes](const condor::ad& slot) {
    constexpr plan::resources any_size{INT64_MAX, INT64_MAX, INT64_MAX, INT64_MAX};
    sizes.add(slot.flag("DynamicSlot") ? any_size : survey::installed_size(slot));
  };
  // A partitionable slot may not describe the GPUs that it has given to its dynamic slots.
  const auto telling_slots = cat("(DynamicSlot =!= true || GPUs > 0) && ", constraint);
  const auto attributes = survey::size_attributes();
  for (auto* tools : pools) {
    const auto outcome = co_await tools->slots_where(telling_slots, attributes, sink);
    if (!outcome) co_return std::unexpected(outcome.error());
  }
  co_return sizes;
}

void collector::warn_of_silence(const strings& errors) {
  if (!errors.empty() && errors != last_errors_)
    log::warning("a collector does not answer, so its slots are not counted: ", join(errors, "; "));
  last_errors_ = errors;
}

task<result<snapshot>> collector::query_ads(std::vector<condor::client*> pools,
                                            const config::inventory_settings* rules) {
  // The names of machine resources are in the ads, so the first sight of one costs a second query.
  constexpr int max_queries = 2;
  // One pool may go by two names, or have two collectors.
  const bool may_repeat_slots = pools.size() > 1;
  for (int queries = 1;; ++queries) {
    survey slots(*rules, adapters_, ours_);
    auto attributes = slots.attributes();
    if (may_repeat_slots) attributes.insert(attributes.end(), {"Name", "MyAddress"});
    std::unordered_set<std::uint64_t> counted;
    const condor::ad_sink sink = [&](const condor::ad& slot) {
      if (!may_repeat_slots || counted.insert(stable_hash(slot.text("Name") + slot.text("MyAddress"))).second)
        slots.add(slot);
    };
    strings errors;
    for (auto* tools : pools) {
      const auto outcome = co_await tools->slots(attributes, sink);
      if (!outcome) errors.push_back(outcome.error().message);
      if (!outcome && errors.size() == pools.size()) co_return fail(join(errors, "; "), outcome.error().kind);
    }
    warn_of_silence(errors);

    const auto& seen = slots.adapters_seen();
    const bool queried_all = std::ranges::includes(adapters_, seen);
    adapters_.assign(seen.begin(), seen.end());
    if (queried_all || queries == max_queries) co_return slots.take();
  }
}

task<result<snapshot>> collector::query_totals(std::vector<condor::client*> pools,
                                               const config::inventory_settings* rules) {
  survey slots(*rules, {}, ours_);
  for (auto* tools : pools) {
    auto columns = survey::columns();
    const auto text = co_await tools->slots_as_text(std::move(columns));
    if (!text) co_return std::unexpected(text.error());
    std::string_view rest = *text;
    for (std::size_t lines = 1; !rest.empty(); ++lines) {
      const auto line = take_until(rest, '\n');
      if (!slots.add_line(line)) co_return fail("condor_status did not print a line for each slot");
      if (lines % machines_per_turn == 0) co_await io::yield();
    }
  }
  co_return slots.take();
}

task<std::string> write_inventory(std::shared_ptr<const snapshot> pool, std::string error_message) {
  inventory_writer writer(*pool);
  while (writer.advance(machines_per_turn)) co_await io::yield();
  co_return writer.finish(error_message);
}

}  // namespace interlink::capacity
