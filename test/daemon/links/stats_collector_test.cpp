#include "daemon/links/stats_collector.hpp"

#include "support/property.hpp"

using namespace interlink;

TEST_CASE("a runner's usage keeps only names that the pod can have, and no time in the future") {
  jobs::record pod;
  pod.spec.containers = {{.name = "main"}};
  const link::outcome answer{
      .usage = {{.name = "other"}, {.name = "main", .rootfs = link::disk_usage{.measured = -1}}, {.name = "main"}},
      .volumes = {{.name = "v", .measured = 99}, {.name = "v"}, {}, {.name = "a\n"}, {.name = std::string(64, 'v')}}};
  const auto checked = links::checked_usage(pod, answer, 7);
  REQUIRE(checked.containers.size() == 1);
  CHECK(checked.containers[0].rootfs.value_or(link::disk_usage{.measured = 1}).measured == 0);
  REQUIRE(checked.volumes.size() == 1);
  CHECK(checked.volumes[0].measured == 7);
}
