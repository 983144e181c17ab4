#include "daemon/htcondor/schedd/untagged_jobs.hpp"

#include <catch2/catch_test_macros.hpp>

using namespace interlink;

TEST_CASE("an untagged job is its pod's unless it is younger, and is queried only until it has left") {
  schedd::untagged_jobs claimed;
  claimed.add({"7.0", "a", 1000 * one_second});
  claimed.add({"8.0", "b", 1000 * one_second});
  CHECK(claimed.owner_of({.id = "7.0", .queued = 999 * one_second}) == "a");
  CHECK(claimed.owner_of({.id = "7.0", .queued = 2000 * one_second}).empty());
  CHECK(claimed.owner_of({.id = "7.1"}).empty());

  CHECK(claimed.queued_clusters() == strings{"7", "8"});
  claimed.retain_queued({"8.0"});
  CHECK(claimed.queued_clusters() == strings{"8"});
  CHECK(claimed.clusters_of({"a", "other"}) == strings{"7"});
}
