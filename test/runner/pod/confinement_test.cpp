#include <catch2/generators/catch_generators.hpp>

#include "runner/htcondor/journal_writer.hpp"
#include "runner/shim/root.hpp"
#include "runner/volumes/volumes.hpp"
#include "support/property.hpp"
#include "support/scratch.hpp"

using namespace interlink;

TEST_CASE("a directory that becomes a link after its check is neither opened nor written through") {
  namespace fs = std::filesystem;
  using runner::if_missing;
  const scratch directory;
  const auto volume = io::real_path(directory.path()).value() + "/volume";
  fs::create_directories(volume + "/a");
  fs::create_directories(directory / "outside");
  const auto inner = runner::confined_below(volume, "a/b/c").value();
  const auto outer = runner::confined_below(volume, "a").value();

  fs::remove(volume + "/a");
  fs::create_directory_symlink(directory / "outside", volume + "/a");
  for (const auto missing : {if_missing::fail, if_missing::make_directory, if_missing::make_file}) {
    CHECK(runner::open_resolved(inner, missing).error().kind == fault::forbidden);
    CHECK(runner::open_resolved(outer, missing).error().kind == fault::forbidden);
  }
  CHECK(io::list_directory(directory / "outside").empty());
  CHECK_FALSE(runner::confined_below(volume, "a/b"));
  CHECK_FALSE(runner::confined_below(outer, "b"));
}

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

TEST_CASE("a draft that cannot be written does not replace the journal") {
  const scratch directory;
  const runner::job self{.directory = directory.path(), .plan = {.spooled = true}};
  const auto draft = self.journal_path() + ".new";
  const bool fails_always = GENERATE(false, true);
  if (fails_always) std::filesystem::create_directory(draft);
  if (!fails_always) std::filesystem::create_symlink("/dev/full", draft);

  runner::journal_writer writer(self, {});
  writer.add_state({.machine = "m"});
  const std::string chunk(32 << 10, 'x');
  for (std::uint64_t count = 0; count < 70; ++count) writer.add_log(0, 1, count * chunk.size(), chunk);

  REQUIRE_FALSE(std::filesystem::is_symlink(self.journal_path()));
  const auto text = io::read_file(self.journal_path(), 2 << 20).value();
  const auto read = [&](std::uint64_t offset, std::size_t count) { return text.substr(offset, count); };
  CHECK(journal::latest_snapshot(read, 0, text.size()).value().machine == "m");
  CHECK(text.contains(cat(" ", 69 * chunk.size(), " ")));
}
