#include "node/collector.hpp"

#include <algorithm>

#include "base/log.hpp"
#include "node/inventory.hpp"
#include "node/survey.hpp"

namespace interlink::node {
namespace {

/// So much work may be done before the loop gets a turn.
constexpr std::size_t machines_per_turn = 500;

}  // namespace

task<result<snapshot>> collector::look(config::inventory_settings rules) {
  auto detailed = co_await query_ads(&rules);
  if (detailed) {
    warned_of_fallback_ = false;
    co_return detailed;
  }

  auto totals = co_await query_totals(&rules);
  // If both fail, the first failure is the one to show.
  if (!totals) co_return detailed;
  if (!warned_of_fallback_) log::warning("only the pool's totals are known: ", detailed.error().message);
  warned_of_fallback_ = true;
  co_return totals;
}

task<result<snapshot>> collector::query_ads(const config::inventory_settings* rules) {
  // The names of machine resources are in the ads, so the first sight of one costs a second query.
  constexpr int max_queries = 2;
  for (int queries = 1;; ++queries) {
    survey slots(*rules, adapters_, is_our_job_);
    auto attributes = slots.attributes();
    condor::ad_sink sink = [&slots](const condor::ad& slot) { slots.add(slot); };
    const auto outcome = co_await tools_->slots(std::move(attributes), std::move(sink));
    if (!outcome) co_return std::unexpected(outcome.error());

    const auto& seen = slots.adapters_seen();
    const bool asked_for_all = std::ranges::includes(adapters_, seen);
    adapters_.assign(seen.begin(), seen.end());
    if (asked_for_all || queries == max_queries) co_return slots.take();
  }
}

task<result<snapshot>> collector::query_totals(const config::inventory_settings* rules) {
  auto columns = survey::columns();
  const auto text = co_await tools_->slots_as_text(std::move(columns));
  if (!text) co_return std::unexpected(text.error());

  survey slots(*rules, {}, is_our_job_);
  std::string_view rest = *text;
  for (std::size_t lines = 1; !rest.empty(); ++lines) {
    const auto line = take_until(rest, '\n');
    if (!slots.add_line(line)) co_return fail("condor_status did not print a line for each slot");
    if (lines % machines_per_turn == 0) co_await os::yield();
  }
  co_return slots.take();
}

task<std::string> write_inventory(std::shared_ptr<const snapshot> pool, std::string problem) {
  inventory_writer writer(*pool);
  while (writer.advance(machines_per_turn)) co_await os::yield();
  co_return writer.finish(problem);
}

}  // namespace interlink::node
