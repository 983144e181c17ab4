#include "daemon/jobs/pods/placement.hpp"

#include <catch2/catch_test_macros.hpp>

using namespace interlink;
using schedd::health;

TEST_CASE("a pod goes to its namespace's own entries, and among them to the soundest with the most room") {
  const config::access_point own{.name = "own", .namespaces = {"cms"}, .max_jobs = 10};
  const config::access_point small{.name = "small", .max_jobs = 10};
  const config::access_point large{.name = "large", .max_jobs = 100};
  std::vector<pods::candidate> all{
      {&own, health::unhealthy, 10}, {&small, health::healthy, 0}, {&large, health::healthy, 89}};
  const auto chosen = [&all](std::string_view pod_namespace) {
    const auto* best = pods::choose_access_point(all, pod_namespace);
    return best != nullptr ? best->entry->name : "";
  };
  CHECK(chosen("cms") == "own");
  CHECK(chosen("other") == "large");
  all[2].jobs = 91;
  CHECK(chosen("other") == "small");
  all[1].health = health::unchecked;
  CHECK(chosen("other") == "large");
  all[2].jobs = 100;
  CHECK(chosen("other") == "small");
  all.resize(1);
  CHECK(chosen("other").empty());
}

TEST_CASE("the schedds together are reachable while any is, and unreachable only once all have been asked") {
  const schedd::contact up{.checked = 9, .since = 1};
  const schedd::contact down{.reachable = false, .checked = 8, .since = 5, .error_message = "gone"};
  CHECK(pods::combine_contacts({{"a", down}, {"b", up}}).reachable);
  CHECK(pods::combine_contacts({{"a", down}, {"b", {}}}).checked == 0);
  const auto none = pods::combine_contacts({{"a", down}, {"b", {.reachable = false, .checked = 9, .since = 7}}});
  CHECK((!none.reachable && none.since == 7 && none.error_message.starts_with("a: gone; b")));
}
