#include "runner/shim/root.hpp"
#include "runner/volumes/volumes.hpp"
#include "support/property.hpp"
#include "support/scratch.hpp"

using namespace interlink;

TEST_CASE("without the right to mount, the shim notices a volume that was swapped") {
  const scratch directory;
  const runner::job self{.directory = directory.path(), .plan = {.volumes = {{.name = "v"}}}};
  REQUIRE(runner::lay_out_volumes(self, false));
  const auto mounts = runner::resolve_mounts(self, {.mounts = {{.volume = "v", .path = "/v", .sub_path = "a"}}}, false);
  auto expected = mounts.value().expected.at(0);
  expected.path = mounts->binds.at(0).source;
  CHECK(shim::verify_mount(expected));

  std::filesystem::remove(expected.path);
  std::filesystem::create_directory_symlink(directory.path(), expected.path);
  CHECK(shim::verify_mount(expected).error().kind == fault::forbidden);
}

TEST_CASE("a host path must be of its type") {
  const auto error_for = [](std::string path, std::string type) {
    const plan::pod_plan plan{.volumes = {{.name = "v", .host_path = std::move(path), .host_type = std::move(type)}}};
    const auto mounts = runner::resolve_mounts({.plan = plan}, {.mounts = {{.volume = "v", .path = "/v"}}}, false);
    return mounts ? "" : mounts.error().message;
  };
  CHECK(error_for("/dev/null", "CharDevice").empty());
  CHECK(error_for("/dev/null", "").empty());
  for (const auto* type : {"Socket", "BlockDevice", "File", "Directory"})
    CHECK(error_for("/dev/null", type).ends_with(cat("is not of type ", type)));
  CHECK(error_for("/etc/passwd", "CharDevice").ends_with("is not of type CharDevice"));
}

TEST_CASE("without the right to mount, a recursive read-only mount is not taken for granted") {
  const runner::job self{.plan = {.volumes = {{.name = "v", .host_path = "/dev"}}}};
  const k8s::mount mount{.volume = "v", .path = "/dev", .recursion = k8s::recursive_read_only::enabled};
  const auto mounts = runner::resolve_mounts(self, {.mounts = {mount}}, false);
  const auto verified = shim::verify_mount(mounts.value().expected.at(0));
  REQUIRE_FALSE(verified);
  CHECK(verified.error().kind == fault::unavailable);
}
