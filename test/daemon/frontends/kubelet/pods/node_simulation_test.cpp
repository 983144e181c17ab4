#include "node_simulation.hpp"

#include "support/property.hpp"

using namespace interlink;

namespace {

/// The first violation, with the seed that repeats it; empty if there is none.
std::string simulate_bound_pods(std::uint64_t count, node_simulation::defect planted) {
  for (auto seed = test_seed(); seed < test_seed() + count; ++seed) {
    try {
      node_simulation::simulated_node(seed, planted).run();
    } catch (const node_simulation::violation& found) {
      return cat(found.what(), " (INTERLINK_TEST_SEED=", seed, " SIMULATED_PODS=1)");
    }
  }
  return {};
}

}  // namespace

TEST_CASE("a bound pod's guarantees hold with a fault at any call and a restart at any step", "[simulation]") {
  const char* const variable = std::getenv("SIMULATED_PODS");
  const auto count = to_number<std::uint64_t>(variable != nullptr ? variable : "").value_or(4000);
  const auto violation = simulate_bound_pods(count, node_simulation::defect::none);
  INFO(violation);
  CHECK(violation.empty());
}

TEST_CASE("the node's simulation finds each planted defect by the rule that it breaks") {
  using enum node_simulation::defect;
  const std::map<node_simulation::defect, std::string> rules{
      {failed_mark_counts_as_written, ""},  // which may break any of several
      {list_deletes_no_records, "no job outlives"},
      {deleted_record_counts_as_gone, "no object is released before"},
      {predecessor_is_ignored, "no object is released before"},
      {exit_code_is_lost, "no failure reads as success"},
      {start_failure_is_written_blindly, "a terminal status never changes"},
      {final_status_is_written_blindly, "a terminal status never changes"},
      {retry_is_dropped, "once the faults stop"},
      {unchanged_status_is_written, "nothing is written"},
      {postponed_sync_is_dropped, "a pod shows its job"},
      {outdated_manifest_is_kept, "a kept manifest"},
      {lease_marks_are_not_read, ""},
      {failed_lease_mark_counts_as_written, "before its mark is stored"},
      {any_version_is_of_this_term, ""}};
  for (const auto& [planted, rule] : rules) {
    const auto found = simulate_bound_pods(50'000, planted);
    INFO("defect " << static_cast<int>(planted) << ": " << found);
    CHECK((!found.empty() && found.contains(rule)));
  }
}
