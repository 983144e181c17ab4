#include <catch2/catch_test_macros.hpp>

#include "daemon/planner/planner.hpp"

using namespace interlink;

namespace {

/// A pod that mounts each of its volumes, with pieces of JSON to fill in.
struct mounting_pod {
  std::string pod_namespace = "default";
  strings volume_sources;
  strings config_entries;  // of the ConfigMap "c"
  strings limits;

  [[nodiscard]] result<plan::planned_pod> planned(const config::settings& config = {}) const {
    strings volumes;
    strings mounts;
    for (const auto& source : volume_sources) {
      const auto name = cat("v", volumes.size());
      volumes.push_back(cat(R"({"name":")", name, R"(",)", source, "}"));
      mounts.push_back(cat(R"({"name":")", name, R"(","mountPath":"/)", name, R"("})"));
    }
    const auto container = cat(R"({"name":"main","image":"i","volumeMounts":[)", join(mounts, ","),
                               R"(],"resources":{"requests":{"cpu":"3"},"limits":{)", join(limits, ","), "}}}");
    const auto pod = cat(R"({"metadata":{"uid":"u","name":"n","namespace":")", pod_namespace,
                         R"("},"spec":{"containers":[)", container, R"(],"volumes":[)", join(volumes, ","), "]}}");
    const auto config_map = cat(R"({"metadata":{"name":"c"},"data":{)", join(config_entries, ","), "}}");
    const auto request = cat(R"({"pod":)", pod, R"(,"container":[{"configMaps":[)", config_map, "]}]}");
    return plan::plan_pod(parse_json(request).value(), config, 0);
  }
};

/// The claim's directory, or "forbidden".
std::string directory_of_claim(const string_map& claims, const std::string& pod_namespace, std::string_view claim) {
  config::settings config;
  config.policy = config::policy_settings{.claims = claims};
  const mounting_pod pod{.pod_namespace = pod_namespace,
                         .volume_sources = {cat(R"("persistentVolumeClaim":{"claimName":")", claim, R"("})")}};
  const auto planned = pod.planned(config);
  if (planned) return planned->plan.volumes.at(0).host_path;
  return planned.error().kind == fault::forbidden ? "forbidden" : planned.error().message;
}

std::string resource_file(std::string_view resource) {
  return cat(R"("downwardAPI":{"items":[{"path":"p","resourceFieldRef":{"containerName":"main","resource":")", resource,
             R"("}}]})");
}

/// Work for each pair of this many would outlast the suite's time limit.
constexpr std::size_t many_volumes = 10'000;

}  // namespace

TEST_CASE("a claim belongs to its namespace") {
  const string_map claims{{"physics/data", "/physics"}};
  CHECK(directory_of_claim(claims, "physics", "data") == "/physics");
  CHECK(directory_of_claim(claims, "other", "data") == "forbidden");
  CHECK(directory_of_claim(claims, "other", "physics/data") == "forbidden");
}

TEST_CASE("a claim for * serves every namespace that has no entry of its own") {
  const string_map claims{{"physics/data", "/physics"}, {"*/data", "/common"}};
  CHECK(directory_of_claim(claims, "physics", "data") == "/physics");
  CHECK(directory_of_claim(claims, "other", "data") == "/common");
}

TEST_CASE("thousands of volumes can each take one key of the same ConfigMap") {
  mounting_pod pod;
  for (std::size_t index = 0; index < many_volumes; ++index) {
    pod.config_entries.push_back(cat("\"k", index, "\":\"", index, "\""));
    pod.volume_sources.push_back(cat(R"("configMap":{"name":"c","items":[{"path":"p","key":"k)", index, R"("}]})"));
  }
  const auto plan = pod.planned().value().plan;
  REQUIRE(plan.volumes.size() == many_volumes);
  CHECK(plan.containers.at(0).mounts.size() == many_volumes);
  CHECK(plan.volumes.back().files.at(0).content == to_base64(cat(many_volumes - 1)));
}

TEST_CASE("thousands of volumes can each show one of as many resources") {
  mounting_pod pod;
  for (std::size_t index = 0; index < many_volumes; ++index) {
    pod.limits.push_back(cat("\"hugepages-", index, "\":\"", index, "\""));
    pod.volume_sources.push_back(resource_file(cat("limits.hugepages-", index)));
  }
  const auto plan = pod.planned().value().plan;
  CHECK(plan.volumes.at(many_volumes - 1).files.at(0).content == to_base64(cat(many_volumes - 1)));
}

TEST_CASE("a limit that is not stated reads as the request, or else as zero") {
  const mounting_pod pod{.volume_sources = {resource_file("limits.cpu"), resource_file("limits.memory")}};
  const auto plan = pod.planned().value().plan;
  CHECK(plan.volumes.at(0).files.at(0).content == to_base64("3"));
  CHECK(plan.volumes.at(1).files.at(0).content == to_base64("0"));
}

TEST_CASE("without ExportPodData, only the mounts of the volumes that stay behind are dropped") {
  config::settings config;
  config.runtime.export_pod_data = false;
  const mounting_pod pod{.volume_sources = {R"("configMap":{"name":"c"})", R"("emptyDir":{})"}};
  const auto mounts = pod.planned(config).value().plan.containers.at(0).mounts;
  REQUIRE(mounts.size() == 1);
  CHECK(mounts[0].volume == "v1");
}
