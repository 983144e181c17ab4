#include "runner/lifecycle/storage_limits.hpp"

#include <catch2/catch_test_macros.hpp>

using namespace interlink;

TEST_CASE("a pod is evicted for an emptyDir, for its total, or for one container's layer") {
  const plan::pod_plan plan{.containers = {{.name = "first", .role = k8s::container_role::init, .storage_limit = 2500},
                                           {.name = "a", .storage_limit = 1000},
                                           {.name = "b", .storage_limit = 2000}},
                            .volumes = {{.name = "v", .size_limit = 2048}, {.name = "m", .in_memory = true}}};
  const auto verdict = [&plan](const lifecycle::storage_usage& usage) {
    return lifecycle::exceeded_storage_limit(plan, usage).value_or("");
  };
  CHECK(verdict({{{"v", 2000}, {"m", 9000}}, {{"a", 1000}}}).empty());
  CHECK(verdict({{{"v", 2049}}, {}}) == R"(Usage of EmptyDir volume "v" exceeds the limit "2Ki". )");
  CHECK(verdict({{{"v", 2048}}, {{"b", 1000}}}).ends_with("the total limit of containers 3k. "));
  CHECK(verdict({{}, {{"a", 1001}}}) == R"(Container a exceeded its local ephemeral storage limit "1k". )");
  CHECK(lifecycle::has_storage_limit(plan));
  CHECK_FALSE(lifecycle::has_storage_limit({.containers = {{.name = "a"}}, .volumes = {{.name = "v"}}}));
}
