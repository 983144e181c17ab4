#include "daemon/htcondor/schedd/claims.hpp"

#include <catch2/catch_test_macros.hpp>

#include "common/util/metrics.hpp"
#include "daemon/htcondor/schedd/job_ads.hpp"

using namespace interlink;
using schedd::claim_origin;

TEST_CASE("a claim was kept if it is older than the job") {
  const auto origin = [](std::string_view state, int claimed, int attempts) {
    const json::object ad{{"QDate", 100},
                          {"NumShadowStarts", attempts},
                          {"MachineAttrState0", state},
                          {"MachineAttrEnteredCurrentState0", claimed}};
    return schedd::read_job(condor::ad(ad), "").claim;
  };
  CHECK(origin("Claimed", 99, 1) == claim_origin::kept);
  CHECK(origin("Claimed", 100, 1) == claim_origin::negotiated);
  CHECK(origin("Unclaimed", 99, 1) == claim_origin::unknown);
  CHECK(origin("Claimed", 99, 2) == claim_origin::unknown);
}

TEST_CASE("each start is counted once, through failed queries, and none from before the daemon's start") {
  const auto& hits = metrics::counter({"interlink_claim_hits_total", ""});
  const auto before = hits;
  schedd::claim_tracker claims;
  const auto query = [&claims](const strings& jobs, bool is_complete) {
    for (const auto& job : jobs) claims.record({.global_id = "ap#" + job, .user = "us", .claim = claim_origin::kept});
    claims.end_query(is_complete);
  };
  CHECK_FALSE(claims.is_our_submitter("", ""));
  query({"1"}, true);
  query({"2"}, false);
  query({"1", "2", "3"}, true);
  query({"3"}, true);
  CHECK(hits == before + 2);
  CHECK(claims.is_our_submitter("ap", "us"));
  CHECK_FALSE(claims.is_our_submitter("ap", "them"));
}
