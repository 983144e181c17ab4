#include "daemon/htcondor/schedd/early_queries.hpp"

#include <catch2/catch_test_macros.hpp>

using namespace interlink;
using schedd::early_queries;

TEST_CASE("the pause after a spooled job's start grows until it is the poll period") {
  early_queries early;
  const instant now(1h);
  CHECK(early.after_spooling(now) > now + 1s);
  CHECK(early.after_start(0s, now, 2s) == now + 150ms);
  CHECK(early.after_start(2s, now, 2s) == now + 1s);
  CHECK_FALSE(early.after_start(4s, now, 2s));
}

TEST_CASE("jobs that keep starting get one early query a second") {
  early_queries early;
  const instant began(1h);
  int granted = 0;
  for (auto now = began; now <= began + 100s; now += 100ms) granted += early.after_start(0s, now, 2s) ? 1 : 0;
  CHECK(granted == early_queries::burst + 100);
}
