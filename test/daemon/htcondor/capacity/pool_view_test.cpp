#include "daemon/htcondor/capacity/pool_view.hpp"

#include <catch2/catch_test_macros.hpp>

using namespace interlink;

namespace {

/// A collector that is asked once a minute, on a virtual clock.
struct polled_pool {
  capacity::pool_view view;
  instant now;

  void lists(std::size_t slots, int times = 1) {
    for (int poll = 0; poll < times; ++poll) {
      now += 1min;
      view.record_listing({.listed_slots = slots}, now);
    }
  }

  [[nodiscard]] std::size_t accepted_slots() const { return view.accepted()->listed_slots; }
};

}  // namespace

TEST_CASE("a pool that grows, or loses a tenth, is accepted at once") {
  polled_pool pool;
  for (const std::size_t slots : {1U, 100U, 90U, 81U}) {
    pool.lists(slots);
    CHECK(pool.accepted_slots() == slots);
    CHECK(pool.view.rejection_reason().empty());
  }
}

TEST_CASE("a collector that is filling again does not shrink the pool") {
  polled_pool pool;
  pool.lists(100);
  for (const std::size_t slots : {0U, 20U, 60U, 89U}) {
    pool.lists(slots);
    CHECK(pool.accepted_slots() == 100);
    CHECK(pool.view.rejection_reason().contains("may have just restarted"));
  }
  pool.lists(95);
  CHECK(pool.accepted_slots() == 95);
  CHECK(pool.view.rejection_reason().empty());
}

TEST_CASE("a pool that stays small or empty is accepted after ten minutes, each time") {
  polled_pool pool;
  pool.lists(100);
  for (const std::size_t slots : {40U, 0U}) {
    const auto before = pool.accepted_slots();
    pool.lists(slots, 10);
    CHECK(pool.accepted_slots() == before);
    pool.lists(slots);
    CHECK(pool.accepted_slots() == slots);
  }
  pool.lists(0);
  CHECK(pool.view.rejection_reason().empty());
}

TEST_CASE("the time that the collector is away does not count, and the time before it does") {
  polled_pool pool;
  pool.lists(100);
  pool.lists(0, 6);
  pool.view.record_failure();
  pool.now += 1h;
  pool.lists(0, 5);
  CHECK(pool.accepted_slots() == 100);
  pool.lists(0);
  CHECK(pool.accepted_slots() == 0);
}

TEST_CASE("an empty first listing says nothing, until a slot comes or ten minutes pass") {
  polled_pool pool;
  pool.lists(0, 10);
  CHECK(pool.view.accepted() == nullptr);
  CHECK(pool.view.rejection_reason().contains("lists no slots"));

  SECTION("a slot comes") {
    pool.lists(1);
    CHECK(pool.accepted_slots() == 1);
  }
  SECTION("none comes") {
    pool.lists(0);
    CHECK(pool.accepted_slots() == 0);
  }
}
