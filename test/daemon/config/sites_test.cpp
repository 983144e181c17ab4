#include <catch2/catch_test_macros.hpp>

#include "daemon/config/load.hpp"

using namespace interlink;

namespace {

std::string error_for(std::string_view yaml) {
  const auto loaded = config::parse(yaml, "c.yaml");
  return loaded ? "" : loaded.error().message;
}

}  // namespace

TEST_CASE("a site's input files are merged, and its output files refused") {
  const auto job = config::parse("Job: {SubmitLines: ['Transfer_Input_Files = /a, https://h/b', 'priority = 1']}", "")
                       .value()
                       .values.job;
  CHECK(job.input_files == strings{"/a", "https://h/b"});
  CHECK(job.submit_lines == strings{"priority = 1"});
  for (const auto* line : {"transfer_output_files = a", "transfer_output_remaps = a", "output_destination = a",
                           "+TransferInput = 1", "MY.TransferOutput = 1"}) {
    INFO(line);
    CHECK(error_for(cat("Flavors: {f: {SubmitLines: ['", line, "']}}")).contains("stage-out.VOLUME"));
  }
  CHECK(error_for("Job: {AllowedAttributes: [TransferInput]}").contains("own transfers"));
  CHECK(error_for("Job: {SubmitLines: ['transfer_input_files = a']}").contains("absolute path"));
  CHECK(error_for("Job: {SubmitLines: ['transfer_input_files = /x/interlink-plan.json']}").contains("needs"));
}

TEST_CASE("tokens for transfers go only to prefixes that name a server") {
  const std::string tokens = "Job: {TransferCredentials: {https: {OAuthService: store}}}\n";
  CHECK(config::parse(tokens, "").value().values.policy.transfer_urls.empty());
  CHECK(error_for(tokens + "Policy: {TransferURLs: ['https://']}").contains("must name a server"));
  CHECK(error_for(tokens + "Policy: {TransferURLs: ['https://h/', 'file:///d']}").empty());
}

TEST_CASE("an access point has a name of its own, and its token is its only credential") {
  auto config =
      config::parse("AccessPoints: [{Name: a, Collector: c, Schedd: s, TokenFile: /t}, {Name: b}]", "").value().values;
  config.htcondor = {.auth_method = "SSL", .proxy_file = "/proxy"};
  const auto first = config.htcondor_for(config.access_points.at(0));
  CHECK((first.remote() && first.auth_method == "IDTOKENS" && first.proxy_file.empty()));
  const auto second = config.htcondor_for(config.access_points.at(1));
  CHECK((!second.remote() && second.proxy_file == "/proxy"));

  CHECK(error_for("AccessPoints: [{Name: a}, {Name: a}]").contains("twice"));
  CHECK(error_for("AccessPoints: [{Name: a, Schedd: s}]").contains("both Collector and Schedd"));
  CHECK(error_for("AccessPoints: [{Name: 'a\"b'}]").contains("AccessPoints[0].Name"));
}

TEST_CASE("architectures go by any of their usual names") {
  CHECK(config::parse("Job: {Architectures: [ARM64, x86-64, amd64]}", "").value().values.job.architectures ==
        strings{"aarch64", "x86_64"});
  CHECK(error_for("Job: {Architectures: ppc64le}").contains("neither x86_64 nor aarch64"));
}

TEST_CASE("Policy's defaults hold even if the file gives none") {
  const auto config = config::parse("Kubernetes: {Kubeconfig: in-cluster}", "").value().values;
  CHECK((config.kubernetes.value().kubeconfig.empty() && !config.policy.host_mode));
  CHECK(config.kubernetes.value().outage_tolerance_seconds == 86400);
  CHECK_FALSE(config::parse("", "").value().values.policy.shell_annotations);
  CHECK(error_for("Kubernetes: {CertFile: /c}").contains("both CertFile and KeyFile"));
}

TEST_CASE("a link's URL is taken as people write it, but never without TLS") {
  for (const auto* url : {"wss://h:1", "WSS://h:1", "https://h:1", "h:1"})
    CHECK(config::parse(cat("Link: {URL: '", url, "'}"), "").value().values.link.value().url == "https://h:1");
  for (const auto* url : {"ws://h", "http://h", "wss://user:word@h"})
    CHECK(error_for(cat("Link: {URL: '", url, "'}")).contains("needs TLS"));
  CHECK(error_for("Link: {Address: example.org}").contains("not an IP address"));
}
