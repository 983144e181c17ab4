#include "daemon/htcondor/tools/diagnosis.hpp"

#include <catch2/generators/catch_generators.hpp>

#include "daemon/htcondor/tools/credential.hpp"
#include "daemon/htcondor/tools/output.hpp"
#include "support/property.hpp"

using namespace interlink;

namespace {

condor::tool_failure remote_failure(std::string tool, std::string printed) {
  return {.tool = std::move(tool),
          .printed = std::move(printed),
          .settings = {.collector_host = "cm", .schedd_host = "ap", .token_file = "/t"}};
}

}  // namespace

// The tools of HTCondor 23.9 and 25.7 print the same.
TEST_CASE("a tool's text becomes its cause and what to do") {
  const auto [tool, printed, sentence] = GENERATE(table<std::string, std::string, std::string>({
      {"condor_status",
       "Error: communication error\nAUTHENTICATE:1003:Failed to authenticate with any method\n"
       "AUTHENTICATE:1004:Failed to authenticate using IDTOKENS\n",
       "the collector cm does not accept the credential in /t; get one that this pool trusts"},
      {"condor_status", "Error: communication error\nCEDAR:6001:Failed to connect to <127.0.0.1:24868>\n",
       "the collector cm cannot be reached; check that it runs, the firewall and --collector-host"},
      {"condor_status", "Error: communication error\nCONDOR_STATUS:1:Unable to resolve COLLECTOR_HOST (cm).\n",
       "the name of the collector cm does not resolve; correct --collector-host"},
      {"condor_status", "Error: can't find collector\n\n",
       "HTCondor's configuration names no collector; give --collector-host"},
      {"condor_submit",
       "\nERROR: Failed to connect to queue manager ap\n"
       "SECMAN:2010:Received \"DENIED\" from server for user a@b.c using method IDTOKENS.\n",
       "the schedd ap denies WRITE to a@b.c; the token needs the scope WRITE, and ALLOW_WRITE its user"},
      {"condor_q",
       "\n-- Failed to fetch ads from: <127.0.0.1:25054?addrs=127.0.0.1-25054&noUDP&sock=schedd_22241_0df6> : ap\n"
       "SECMAN:2007:Read failure during security negotiation.\n",
       "the schedd ap cannot be reached at 127.0.0.1:25054; check that it runs, its load and the firewall"},
      {"condor_q", "File specified in CONDOR_CONFIG environment variable:\n\"/no/such\" does not exist.\n",
       "condor_q: File specified in CONDOR_CONFIG environment variable: \"/no/such\" does not exist."},
      {"condor_submit", "ERROR: Failed to commit job submission into the queue.\nERROR: Can't find address in your ad",
       "condor_submit: ERROR: Failed to commit job submission into the queue. ERROR: Can't find address in your ad"},
  }));
  CHECK(condor::diagnose(remote_failure(tool, printed)) == sentence);
}

TEST_CASE("a schedd that is not located is explained by the collector's answer") {
  const std::string printed =
      GENERATE("Error: Collector has no record of schedd/submitter\n", "\nERROR: Can't find address of schedd ap\n",
               "Error: Couldn't contact the condor_collector on cm. \n\nExtra Info: the condor_collector is a process",
               "ERROR: couldn't locate ap!\n", "condor_rm: Can't find address for schedd ap\n",
               "/usr/bin/condor_qedit: No such schedd named ap in cm pool\n",
               "Unable to locate remote schedd (name=ap, pool=cm).");
  CHECK(condor::is_outage(printed));
  auto failure = remote_failure("condor_q", printed);
  failure.schedds = strings{"g", "f", "e", "d", "c", "b", "a"};
  CHECK(condor::diagnose(failure) ==
        R"(the collector knows no schedd "ap", only a, b, c, d, e and 2 more; start it, or correct --schedd-host)");
  failure.access_point = "north";
  failure.schedds = strings{};
  CHECK(condor::diagnose(failure).ends_with("nor any other; start it, or correct the Schedd of north"));
  failure.schedds = fail("the collector's own cause");
  CHECK(condor::diagnose(failure) == "the collector's own cause");
  failure.settings = {};
  CHECK(condor::diagnose(failure).starts_with("no schedd runs on this machine"));
}

TEST_CASE("a fault of the credential's file is the cause of its refusal") {
  auto failure = remote_failure("condor_q", "AUTHENTICATE:1003:Failed to authenticate with any method");
  failure.credential_error = "it expired";
  CHECK(condor::diagnose(failure) == "it expired; put a valid one there");
}

TEST_CASE("a summary is the last whole words, within its bound") {
  for_all(
      [] {
        const auto lengths = *rc::gen::container<std::vector<std::size_t>>(rc::gen::inRange<std::size_t>(1, 60));
        strings words;
        for (const auto length : lengths) words.push_back(cat("<", std::string(length, 'x'), ">"));
        const auto summary = condor::summary_of(join(words, " \n") + "\nExtra Info: general advice");
        RC_ASSERT(summary.size() <= 504);
        auto kept = split(summary, " ");
        if (summary.starts_with("... ")) kept.erase(kept.begin());
        RC_ASSERT(kept.size() == words.size() || summary.size() > 400);
        RC_ASSERT(std::equal(kept.rbegin(), kept.rend(), words.rbegin()));
      },
      100);
}

TEST_CASE("tokens are found in a file as editors save it, and nothing else is") {
  const auto token_with = [](std::string_view claims) { return cat("e30.", to_base64(claims), ".x"); };
  const auto early = token_with(R"({"exp":5})");
  const auto late = token_with(R"({"exp":9,"kubernetes.io":{"pod":{}}})");
  const auto file = cat("\xef\xbb\xbf", early, " \r\n#", early, "\r\n\r\nhello\nwww.example.org\n", late);
  CHECK(condor::tokens_in(file) == strings{early, late});
  CHECK(condor::expiry_of(file) == 9);
  CHECK_FALSE(condor::expiry_of(cat(file, "\n", token_with("{}"))));
  CHECK((condor::is_bound_to_a_pod(late) && !condor::is_bound_to_a_pod(early) && !condor::is_bound_to_a_pod("")));
}

TEST_CASE("a history that is off still shows once the general advice is gone") {
  const auto* const printed =
      "Error: No passed search file and configuration key HISTORY is unset.\n\nExtra Info: The variable HISTORY is not";
  CHECK(condor::keeps_no_history(condor::diagnose(remote_failure("condor_history", printed))));
}
