#include <catch2/catch_test_macros.hpp>

#include "daemon/config/load.hpp"

using namespace interlink;

namespace {

result<config::loaded> load_claims(std::string_view claims) {
  return config::parse(cat("Policy: {Claims: {", claims, "}}"), "c.yaml");
}

}  // namespace

TEST_CASE("a claim is named with its namespace") {
  const auto loaded = load_claims("physics/data.v2: /data/physics").value();
  CHECK(loaded.values.policy.claims == string_map{{"physics/data.v2", "/data/physics"}});
  CHECK(loaded.warnings.empty());
}

TEST_CASE("a claim for every namespace must say so") {
  CHECK(load_claims("'*/data': /data").value().values.policy.claims == string_map{{"*/data", "/data"}});
  CHECK(load_claims("*/data: /data").error().message.contains("in quotes"));
  const auto bare = load_claims("data: /data");
  REQUIRE_FALSE(bare);
  CHECK(bare.error().message.contains("Policy.Claims.data: write NAMESPACE/data, or \"*/data\""));
}

TEST_CASE("a namespace and name that no pod could have are refused") {
  for (const auto* name : {"/data", "physics/", "a/b/c", "Physics/data", "phys*/data", "physics/*"}) {
    INFO(name);
    const auto loaded = load_claims(cat("\"", name, "\": /data"));
    REQUIRE_FALSE(loaded);
    CHECK(loaded.error().message.contains("NAMESPACE/NAME"));
  }
}

TEST_CASE("a storage class has a name and an absolute directory") {
  const auto load = [](std::string_view classes) {
    return config::parse(cat("Policy: {StorageClasses: {", classes, "}}"), "c.yaml");
  };
  CHECK(load("homes: /shared//homes/").value().values.policy.storage_classes == string_map{{"homes", "/shared/homes"}});
  for (const auto* classes : {"Homes: /shared", "homes: shared", "homes: /a/../b", "homes: ''"}) {
    INFO(classes);
    CHECK_FALSE(load(classes));
  }
}
