#include "daemon/htcondor/tools/ads.hpp"
#include "daemon/htcondor/tools/output.hpp"
#include "support/property.hpp"

using namespace interlink;

TEST_CASE("ads are read whole however the output is cut up") {
  for_all(
      [](const strings& reasons) {
        strings ads;
        strings expected;
        for (const auto& reason : reasons) {
          expected.push_back(valid_utf8("}\\\"{" + reason));
          ads.push_back(cat(R"({"Nested":{"a":[]},"HoldReason":)", json_string(expected.back()), "}\n"));
        }
        strings found;
        condor::ad_reader reader([&](const condor::ad& ad) { found.push_back(ad.text("holdreason")); });
        for (auto output = cat("[\n", join(ads, ",\n"), "]"); !output.empty();) {
          const auto count = *rc::gen::inRange<std::size_t>(1, 30);
          reader.feed(output.substr(0, count));
          output.erase(0, count);
          RC_ASSERT(reader.complete() == output.empty());
        }
        RC_ASSERT(found == expected);
      },
      50);
}

TEST_CASE("no output is no ads, but other output is not") {
  const auto complete = [](std::string_view output) {
    condor::ad_reader reader([](const condor::ad& /*ad*/) {});
    reader.feed(output);
    return reader.complete();
  };
  CHECK((complete("") && complete("[\n]\n") && complete("[{\"a\":\"\xff\"}]")));
  for (const auto* bad : {"broken", "[", "[{]}]", "{}", "-- Failed to fetch ads"}) CHECK_FALSE(complete(bad));
}

TEST_CASE("job ids come from condor_submit's ranges") {
  CHECK(condor::read_job_ids("WARNING: x\n98.0 - 98.1\n99.0 - 99.0\n", 3).value() == strings{"98.0", "98.1", "99.0"});
  CHECK_FALSE(condor::read_job_ids("98.0 - 98.4000000000\n", 3));
  CHECK_FALSE(condor::read_job_ids("", 1));
}

TEST_CASE("an outage is told from a refusal") {
  CHECK(condor::is_outage("ERROR: Can't find address of local schedd"));
  CHECK(condor::is_outage(
      "ERROR: Failed to connect to local queue manager CEDAR:6001:Failed to connect to <127.0.0.1:1>"));
  CHECK_FALSE(condor::is_outage(
      "ERROR: Failed to connect to queue manager x AUTHENTICATE:1003:Failed to authenticate with any method"));
  CHECK_FALSE(condor::is_outage("ERROR: Failed to commit job submission into the queue. ERROR: not by that name"));
}
