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
