#include "simulation.hpp"

#include <catch2/generators/catch_generators.hpp>

#include "support/property.hpp"

using namespace interlink;
using simulation::defect;

namespace {

std::uint64_t pods_to_simulate() {
  const char* wanted = std::getenv("SIMULATED_PODS");
  return to_number<std::uint64_t>(wanted != nullptr ? wanted : "").value_or(2000);
}

/// The first violation, with the seed that repeats it; empty if there is none.
std::string simulate(std::uint64_t pods, defect planted) {
  std::uint64_t steps = 0;
  std::uint64_t crashes = 0;
  for (auto seed = test_seed(); seed < test_seed() + pods; ++seed) {
    simulation::life pod(seed, planted);
    try {
      pod.live();
    } catch (const simulation::violation& found) {
      return cat(found.what(), " (INTERLINK_TEST_SEED=", seed, " SIMULATED_PODS=1)");
    }
    steps += pod.steps;
    crashes += pod.crashes;
  }
  std::cout << pods << " pods, " << steps << " steps, " << crashes << " crashes\n";
  return {};
}

}  // namespace

TEST_CASE("the guarantees hold with a fault or a crash at any action", "[simulation]") {
  const auto violation = simulate(pods_to_simulate(), defect::none);
  INFO(violation);
  CHECK(violation.empty());
}

TEST_CASE("the simulation finds each way of taking 'could not tell' for 'no'") {
  const auto planted = GENERATE(defect::unreadable_pods_are_none, defect::unreadable_deletions_are_none,
                                defect::unreadable_journal_is_empty, defect::query_as_another_user_is_complete,
                                defect::refused_fetch_finds_no_journal, defect::refused_credential_refuses_the_job,
                                defect::history_that_is_off_cannot_tell, defect::slow_history_holds_up_queries,
                                defect::journal_is_read_after_the_verdict, defect::result_is_not_flushed,
                                defect::promised_job_is_lost, defect::move_is_not_flushed,
                                defect::broken_submit_never_reached_the_queue, defect::completed_job_leaves_by_itself);
  const auto found = simulate(50'000, planted);
  INFO("defect " << static_cast<int>(planted) << ": " << found);
  CHECK_FALSE(found.empty());
}
