#include "runner/volumes/checkpoint.hpp"

#include <sys/stat.h>
#include <unistd.h>

#include "runner/volumes/volumes.hpp"
#include "support/property.hpp"
#include "support/scratch.hpp"

using namespace interlink;

namespace {

/// One attempt of a job that keeps the volume "work".
struct keeping_job {
  explicit keeping_job(const std::string& archive = "") {
    REQUIRE(io::make_directories(path("")));
    REQUIRE(io::write_file(directory / std::string(plan::checkpoint_file), archive));
  }

  [[nodiscard]] std::string path(std::string_view name) const {
    return runner::volume_directory(self, cat("work/", name));
  }
  [[nodiscard]] std::string archive() const {
    return io::read_file(directory / std::string(plan::checkpoint_file)).value();
  }

  scratch directory;
  runner::job self{.directory = directory.path(), .plan = {.kept_volumes = {"work"}, .max_checkpoint_bytes = 100'000}};
};

}  // namespace

TEST_CASE("kept files come back with their names, modes and links, over a staged input") {
  const auto odd_name = cat("d/\xff \xc3\xa9\n", std::string(200, 'n'));
  const keeping_job first;
  REQUIRE(io::make_directories(first.path("d/empty")));
  REQUIRE(io::write_file(first.path(odd_name), "odd", 0500));
  REQUIRE(io::write_file(first.path("input"), "changed"));
  REQUIRE(symlink("/etc", first.path("link").c_str()) == 0);
  REQUIRE(mkfifo(first.path("pipe").c_str(), 0600) == 0);
  REQUIRE(runner::save_checkpoint(first.self));

  const keeping_job second(first.archive());
  REQUIRE(io::write_file(second.path("input"), "as it was staged"));
  CHECK(runner::restore_checkpoint(second.self).value().starts_with("Restored 3 file(s) with 10 bytes into work"));
  CHECK(io::read_file(second.path(odd_name)).value() == "odd");
  CHECK(std::filesystem::status(second.path(odd_name)).permissions() == std::filesystem::perms(0500));
  CHECK(io::read_file(second.path("input")).value() == "changed");
  CHECK(std::filesystem::read_symlink(second.path("link")) == "/etc");
  CHECK(io::is_directory(second.path("d/empty")));
}

TEST_CASE("files past the bound leave the last archive as it was") {
  const keeping_job job("the last one");
  REQUIRE(io::write_file(job.path("large"), std::string(100'001, 'x')));
  CHECK(runner::save_checkpoint(job.self).error().message.contains("Job.MaxCheckpointSize"));
  CHECK(job.archive() == "the last one");
}

TEST_CASE("an archive is not unpacked through a link") {
  const keeping_job first;
  REQUIRE(io::make_directories(first.path("d")));
  REQUIRE(io::write_file(first.path("d/file"), ""));
  REQUIRE(runner::save_checkpoint(first.self));
  const keeping_job second(first.archive());
  REQUIRE(symlink(second.directory.path().c_str(), second.path("d").c_str()) == 0);
  CHECK_FALSE(runner::restore_checkpoint(second.self));
  CHECK_FALSE(io::exists(second.directory / "file"));
}

TEST_CASE("an archive that is cut anywhere restores all of its files or none") {
  const keeping_job first;
  for (const auto* name : {"a", "b"}) REQUIRE(io::write_file(first.path(name), std::string(1500, 'x')));
  REQUIRE(runner::save_checkpoint(first.self));
  const auto whole = first.archive();
  for_all([&] {
    const keeping_job second(whole.substr(0, *rc::gen::resize(100, rc::gen::inRange<std::size_t>(1, whole.size()))));
    const bool is_restored = runner::restore_checkpoint(second.self).has_value();
    for (const auto* name : {"a", "b"})
      RC_ASSERT(io::read_file(second.path(name)).value_or("").size() == (is_restored ? 1500U : 0U));
  });
}
