#include "gang_simulation.hpp"
#include "support/property.hpp"

using namespace interlink;
using jobs::member_stage;

namespace {

constexpr timestamp gang_noon = 1'800'000'000 * one_second;

/// The gang "g" of three, whose pods are named 0, 1 and so on.
std::map<std::string, jobs::gang_view> gang_with(const std::vector<member_stage>& stages, timestamp not_before = 0) {
  jobs::gang_view view{.size = 3, .timeout = 600 * one_second};
  for (const auto stage : stages) view.members.push_back({cat(view.members.size()), stage, 1, gang_noon, not_before});
  return {{"g", view}};
}

strings started_of(const std::vector<member_stage>& stages) {
  return jobs::gang_fsm().step(gang_with(stages), gang_noon).at("g").to_start;
}

}  // namespace

TEST_CASE("a gang starts when all wait at the barrier, and a replacement joins at once") {
  using enum member_stage;
  CHECK(started_of({waiting, waiting, preparing}).empty());
  CHECK(started_of({waiting, waiting}).empty());
  CHECK(started_of({waiting, waiting, waiting, queued}) == strings{"0", "1", "2"});
  CHECK(started_of({started, queued, waiting}) == strings{"2"});
  CHECK(started_of({succeeded, succeeded, waiting}) == strings{"2"});
  CHECK(started_of({succeeded, succeeded, succeeded, waiting}).empty());
}

TEST_CASE("a gang that times out leaves its slots once its jobs are deferred, for longer each time") {
  using enum member_stage;
  jobs::gang_fsm fsm;
  auto now = gang_noon;
  for (const int pause : {60, 120, 240}) {
    fsm.step(gang_with({waiting, preparing, queued}), now);
    CHECK(fsm.step(gang_with({waiting, preparing, queued}), now + (599 * one_second)).at("g").not_before <= now);
    now += 600 * one_second;
    const auto deferred = fsm.step(gang_with({waiting, preparing, queued}), now).at("g");
    CHECK(deferred.to_requeue.empty());
    CHECK(deferred.not_before == now + ((pause + 1) * one_second));
    const auto leaving = fsm.step(gang_with({waiting, waiting, waiting}, deferred.not_before), now).at("g");
    CHECK(leaving.to_requeue == strings{"0", "1", "2"});
    CHECK(leaving.to_start.empty());
    now = deferred.not_before;
    fsm.step(gang_with({queued, queued, queued}), now);
  }
}

TEST_CASE("a gang whose pods all have machines does not time out during a long pull") {
  jobs::gang_fsm fsm;
  const auto pulling = gang_with({member_stage::waiting, member_stage::waiting, member_stage::preparing});
  fsm.step(pulling, gang_noon);
  CHECK(fsm.step(pulling, gang_noon + (7200 * one_second)).at("g").not_before == gang_noon);
}

TEST_CASE("gangs that each fit the pool all finish, with no help from the timeout", "[simulation]") {
  for (auto seed = test_seed(); seed < test_seed() + 40; ++seed) {
    gang_simulation pool(seed, {.slots = 4, .timeout = 1'000'000 * one_second});
    for (const auto* name : {"a", "b", "c"}) pool.add_gang(name, 3, 3);
    pool.add_gang("d", 4, 4);
    CAPTURE(seed);
    CHECK(pool.run_until_done({"a", "b", "c", "d"}, 6000));
  }
}

TEST_CASE("gangs that can never gather keep no other from it, and start few jobs", "[simulation]") {
  for (auto seed = test_seed(); seed < test_seed() + 15; ++seed) {
    gang_simulation pool(seed, {.slots = 4, .has_faults = seed % 2 == 0});
    pool.add_gang("large", 5, 5);
    pool.add_gang("incomplete", 4, 3);
    pool.run_until_done({"large"}, 100);
    pool.add_gang("a", 3, 3);
    pool.add_gang("b", 4, 4);
    CAPTURE(seed);
    CHECK(pool.run_until_done({"a", "b"}, 6000));
    CHECK(pool.most_attempts() < 15);
  }
}
