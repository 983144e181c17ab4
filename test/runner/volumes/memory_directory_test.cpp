#include "runner/volumes/memory_directory.hpp"

#include "runner/volumes/volumes.hpp"
#include "support/property.hpp"
#include "support/scratch.hpp"

using namespace interlink;
using runner::memory_directory;

TEST_CASE("without the right to mount, a Secret and its sub-paths lie in a private directory in memory") {
  namespace fs = std::filesystem;
  const scratch directory;
  const plan::volume secret{.name = "s", .files = {{"key", to_base64("old"), 0644}}, .read_only = true};
  const runner::job self{.directory = directory.path(), .plan = {.volumes = {secret}, .live_volumes = true}};
  std::optional memory = memory_directory::make().value();
  const auto path = io::real_path(memory->path()).value();
  CHECK(fs::status(path).permissions() == fs::perms::owner_all);

  REQUIRE(runner::lay_out_volumes(self, false, &*memory));
  REQUIRE(runner::update_volume(self, "s", {{"key", to_base64("new"), 0644}}));
  const plan::container reader{
      .mounts = {{.volume = "s", .path = "/key", .sub_path = "key"}, {.volume = "s", .path = "/s"}}};
  const auto binds = runner::resolve_mounts(self, reader, false).value().binds;
  CHECK(io::read_file(binds.at(0).source).value() == "new");
  CHECK(io::read_file(binds.at(1).source + "/key").value() == "new");
  for (const auto& each : binds) CHECK(each.source.starts_with(path + "/"));
  for (const auto& each : fs::recursive_directory_iterator(directory.path())) CHECK_FALSE(each.is_regular_file());

  memory.reset();
  CHECK_FALSE(io::exists(path));
}

TEST_CASE("a directory in memory that a killed runner has left is removed, and no other") {
  const auto parent = memory_directory::make().value();
  const auto in_use = memory_directory::make(parent.path()).value();
  const auto abandoned = parent.path() + "/interlink-volumes-0";
  REQUIRE(io::make_directories(abandoned + "/volumes"));
  REQUIRE(io::make_directories(parent.path() + "/another-program"));

  memory_directory::remove_abandoned(parent.path());
  CHECK_FALSE(io::exists(abandoned));
  CHECK(io::exists(in_use.path()));
  CHECK(io::exists(parent.path() + "/another-program"));
}

TEST_CASE("a directory in memory is made on a tmpfs alone") {
  CHECK(memory_directory::make("/proc").error().message == "/proc is no file system in memory");
}
