#include "daemon/jobs/pods/lease_holder.hpp"

#include <catch2/catch_test_macros.hpp>

using namespace interlink;

TEST_CASE("a daemon on standby changes no job, even while the API server is away") {
  using enum pods::lease_holder;
  CHECK(pods::next_lease_holder(another, unknown) == another);
  CHECK(pods::next_lease_holder(another, this_daemon) == this_daemon);
  for (const bool is_the_nodes_pod : {false, true}) {
    CHECK(pods::may_change_job(this_daemon, is_the_nodes_pod));
    CHECK_FALSE(pods::may_change_job(another, is_the_nodes_pod));
    CHECK_FALSE(pods::may_change_job(unread, is_the_nodes_pod));
    CHECK(pods::may_change_job(unknown, is_the_nodes_pod) == !is_the_nodes_pod);
  }
}
