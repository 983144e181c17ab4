#include <catch2/catch_test_macros.hpp>

#include "config/load.hpp"

using namespace interlink;

namespace {

result<config::loaded> load_claims(std::string_view claims) {
  return config::parse(cat("Policy: {Claims: {", claims, "}}"), "c.yaml");
}

}  // namespace

TEST_CASE("a claim is named with its namespace") {
  const auto loaded = load_claims("physics/data.v2: /data/physics").value();
  CHECK(loaded.values.policy->claims == string_map{{"physics/data.v2", "/data/physics"}});
  CHECK(loaded.warnings.empty());
}

TEST_CASE("a claim without a namespace is kept, with a warning") {
  const auto loaded = load_claims("data: /data").value();
  CHECK(loaded.values.policy->claims == string_map{{"data", "/data"}});
  REQUIRE(loaded.warnings.size() == 1);
  CHECK(loaded.warnings[0].contains("Policy.Claims.data"));
  CHECK(loaded.warnings[0].contains("NAMESPACE/data"));
}

TEST_CASE("a namespace and name that no pod could have are refused") {
  for (const auto* name : {"/data", "physics/", "a/b/c", "Physics/data"}) {
    INFO(name);
    const auto loaded = load_claims(cat("\"", name, "\": /data"));
    REQUIRE_FALSE(loaded);
    CHECK(loaded.error().message.contains("NAMESPACE/NAME"));
  }
}
