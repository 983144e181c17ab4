#include "node/collector.hpp"

#include <algorithm>

#include "base/log.hpp"
#include "node/inventory.hpp"

namespace interlink::node {
namespace {

constexpr std::size_t machines_per_turn = 500;

}  // namespace

task<result<snapshot>> collector::look(config::inventory_settings rules) {
  auto detailed = co_await look_in_detail(&rules);
  if (detailed) {
    fell_back_ = false;
    co_return detailed;
  }
  auto totals = co_await look_at_totals(&rules);
  if (!totals) co_return detailed;
  if (!std::exchange(fell_back_, true)) log::warning("only the pool's totals are known: ", detailed.error().message);
  co_return totals;
}

task<result<snapshot>> collector::look_in_detail(const config::inventory_settings* rules) {
  // The names of machine resources are in the ads, so the first sight of one costs a second query.
  for (bool repeated = false;; repeated = true) {
    survey slots(*rules, adapters_, is_our_job_);
    auto attributes = slots.attributes();
    condor::ad_sink sink = [&slots](const condor::ad& slot) { slots.add(slot); };
    const auto outcome = co_await tools_->slots(std::move(attributes), std::move(sink));
    if (!outcome) co_return std::unexpected(outcome.error());
    const auto& seen = slots.adapters_seen();
    const bool complete = std::ranges::includes(adapters_, seen);
    adapters_.assign(seen.begin(), seen.end());
    if (complete || repeated) co_return slots.take();
  }
}

task<result<snapshot>> collector::look_at_totals(const config::inventory_settings* rules) {
  auto columns = survey::columns();
  const auto text = co_await tools_->slots_as_text(std::move(columns));
  if (!text) co_return std::unexpected(text.error());
  survey slots(*rules, {}, is_our_job_);
  std::size_t count = 0;
  for (std::string_view rest = *text; !rest.empty();) {
    if (!slots.add_line(take_until(rest, '\n'))) co_return fail("condor_status did not print a line for each slot");
    if (++count % machines_per_turn == 0) co_await os::yield();
  }
  co_return slots.take();
}

task<std::string> write_inventory(std::shared_ptr<const snapshot> pool, std::string problem) {
  inventory_writer writer(*pool);
  while (writer.advance(machines_per_turn)) co_await os::yield();
  co_return writer.finish(problem);
}

}  // namespace interlink::node
