#include <catch2/catch_test_macros.hpp>

#include "daemon/planner/planner.hpp"

using namespace interlink;

namespace {

config::settings config_with_storage() {
  config::settings config;
  for (const auto* prefix :
       {"https://h/", "https://i/", "davs://h/", "s3://h/", "s3://bucket/", "file:///", "osdf:///"})
    config.policy.transfer_urls.push_back(config::transfer_url::parse(prefix).value());
  return config;
}

/// The pod mounts the emptyDirs a and b and the host path h, and has the variable N.
result<plan::planned_pod> plan_staged(const string_map& annotations,
                                      const config::settings& config = config_with_storage(),
                                      std::string_view restart = "Never") {
  auto request = parse_json(R"({"pod":{"metadata":{"uid":"u","name":"n"},"spec":{"containers":[{"name":"main",
      "image":"i","env":[{"name":"N","value":"7 https://h/more"}],"volumeMounts":[{"name":"a","mountPath":"/a"},
      {"name":"b","mountPath":"/b"},{"name":"h","mountPath":"/h"}]}],"volumes":[{"name":"a"},{"name":"b"},
      {"name":"unused"},{"name":"h","hostPath":{"path":"/cvmfs"}}]}}})")
                     .value();
  auto& pod = request.at("pod");
  pod.at("spec").as_object()["restartPolicy"] = restart;
  auto& given = pod.at("metadata").as_object()["annotations"].emplace_object();
  for (const auto& [key, value] : annotations) given["htcondor-job.vk.io/" + key] = value;
  return plan::plan_pod(request, config, 0);
}

std::string staging_error(const string_map& annotations, const config::settings& config = config_with_storage()) {
  const auto planned = plan_staged(annotations, config);
  return planned ? "" : planned.error().message;
}

}  // namespace

TEST_CASE("inputs whose names clash arrive under others") {
  auto config = config_with_storage();
  config.job.input_files = {"/site/setup"};
  const auto planned = plan_staged(
      {{"stage-in.a", "https://h/x\n file:///setup"}, {"stage-in.b", "https://i/x https://h/interlink-plan.json"}},
      config);
  CHECK(planned.value().job.inputs.str() ==
        "/site/setup, https://h/x, file:///setup#/interlink-in-1, https://i/x#/interlink-in-2, "
        "https://h/interlink-plan.json#/interlink-in-3");
  CHECK(staging_error({{"stage-in.a", "s3://h/interlink-plan.json"}}).contains("another file named"));
  CHECK(staging_error({{"stage-in.a", "https://h/.job.ad?x"}}).contains("another file named"));
  CHECK(staging_error({{"stage-in.a", "https://h/x https://i/x"}}).contains("two files"));
}

TEST_CASE("a variable fills in a URL, and cannot add one") {
  CHECK(plan_staged({{"stage-in.a", "https://h/$(N)"}}).value().job.inputs.str() == "https://h/7%20https://h/more");
  CHECK(staging_error({{"stage-in.a", "https://h/$(M)"}}).contains("no container has a variable"));
}

TEST_CASE("what cannot be staged is refused by name") {
  CHECK(staging_error({{"stage-in.h", "https://h/x"}}).contains("not an emptyDir"));
  CHECK(staging_error({{"stage-in.unused", "https://h/x"}}).contains("no container mounts"));
  CHECK(staging_error({{"stage-in.a", "https://h/x/"}}).contains("names a directory"));
  CHECK(staging_error({{"stage-in.a", "/etc/passwd"}}).contains("is not a URL"));
  CHECK(staging_error({{"stage-in.a", "osdf:///x.tar?p%61ck=auto"}}).contains("not unpacked"));
  CHECK(staging_error({{"stage-in", "https://h/x"}}).contains("stage-in.VOLUME"));
  CHECK(staging_error({{"stage-out.a", "https://h/x"}, {"stage-out.b", "https://h/x"}}).contains("twice"));
  CHECK_FALSE(plan_staged({{"stage-out.a", "https://h/x"}}, config_with_storage(), "Always"));
}

TEST_CASE("a Policy allows only what lies below its prefixes, and its refusal shows no signature") {
  config::settings config;
  CHECK(staging_error({{"stage-in.a", "https://h/data/x"}}, config).contains("Policy.TransferURLs"));
  config.policy.transfer_urls = {config::transfer_url::parse("https://h/data/").value()};
  CHECK(staging_error({{"stage-in.a", "https://h/data/x"}}, config).empty());
  const auto refused = plan_staged({{"stage-out.a", "https://h/data/../x?sig=secret"}}, config).error();
  CHECK((refused.kind == fault::forbidden && !refused.message.contains("secret")));
}

TEST_CASE("a scheme's credential is asked for only by the pods that use it, and hidden from them") {
  auto config = config_with_storage();
  config.job.credentials = {.oauth_services = {{"davs", "store"}}, .s3_key_id_file = "/id", .s3_secret_file = "/key"};
  const auto with_token = plan_staged({{"stage-in.a", "davs://h/x"}}, config).value();
  CHECK(with_token.job.inputs.str() == "store+davs://h/x");
  CHECK((with_token.job.submit_lines.str().contains("use_oauth_services = store\n") &&
         with_token.plan.hides_credentials));
  CHECK_FALSE(with_token.job.submit_lines.str().contains("aws_"));

  config.job.oauth_services = {"own"};
  const auto with_keys = plan_staged({{"stage-out.a", "s3://bucket/x davs://h/y"}}, config).value();
  CHECK(with_keys.job.submit_lines.str().contains("use_oauth_services = own, store\naws_access_key_id_file = /id\n"));
  CHECK_FALSE(with_keys.plan.hides_credentials);
}
