#include "runner/volumes/shared_folder.hpp"

#include <fcntl.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <ranges>

#include "support/property.hpp"
#include "support/scratch.hpp"

using namespace interlink;

namespace {

/// A marked root with one folder that a pod has mounted, and a file outside it.
struct used_folder {
  used_folder() {
    REQUIRE(io::make_directories(folder.root));
    REQUIRE(runner::mark_shared_root(folder));
    contents = runner::provide_folder(folder).value();
    REQUIRE(io::make_directories(outside));
    REQUIRE(io::write_file(outside + "/precious", "kept"));
  }

  [[nodiscard]] bool is_gone() const { return io::list_directory(folder.root) == strings{folder.marker}; }
  [[nodiscard]] bool outside_is_intact() const { return io::read_file(outside + "/precious") == "kept"; }

  scratch directory;
  plan::shared_folder folder{directory / "root", ".interlink-1", "team_pvc-1", "u1"};
  std::string outside = directory / "outside";
  std::string contents;
};

unsigned permissions_at(const std::string& path) {
  struct stat status{};
  return stat(path.c_str(), &status) == 0 ? status.st_mode & 07777U : 0;
}

}  // namespace

TEST_CASE("a folder is closed to other users and open to the pod's, and keeps its files") {
  const used_folder used;
  CHECK(permissions_at(io::parent_of(used.contents)) == 0700);
  CHECK(permissions_at(used.contents) == 0777);
  REQUIRE(io::write_file(used.contents + "/note", "old"));
  CHECK(io::read_file(runner::provide_folder(used.folder).value() + "/note") == "old");
}

TEST_CASE("a bare mount point gets no folder, and a removal there fails") {
  const scratch bare;
  const plan::shared_folder folder{bare.path(), ".interlink-1", "team_pvc-1", "u1"};
  plan::pod_plan plan;
  plan.volumes.push_back({.name = "home", .folder = folder});
  CHECK(runner::missing_shared_root(plan).contains("has no file .interlink-1"));
  CHECK_FALSE(runner::provide_folder(folder));
  CHECK_FALSE(runner::remove_folder(folder));
  CHECK_FALSE(runner::mark_shared_root({.root = bare / "absent", .marker = folder.marker}));
  CHECK(io::list_directory(bare.path()).empty());
}

TEST_CASE("a mount point of fstab is not marked before it is mounted") {
  const scratch tables;
  REQUIRE(io::write_file(tables / "wanted", "# x /other\nstore:/a /mnt/my\\040files/ nfs defaults 0 0\n"));
  REQUIRE(io::write_file(tables / "none", "/dev/a / ext4 rw 0 0\n"));
  CHECK(runner::awaits_mount("/mnt/my files", tables / "wanted", tables / "none"));
  CHECK_FALSE(runner::awaits_mount("/mnt/my files", tables / "wanted", tables / "wanted"));
  CHECK_FALSE(runner::awaits_mount("/other", tables / "wanted", tables / "none"));
}

TEST_CASE("a removal takes any tree and nothing that its links lead to") {
  for_all(
      [](const std::vector<std::uint8_t>& steps) {
        const used_folder used;
        strings directories{used.contents};
        for (std::size_t count = 0; const auto step : steps) {
          const auto path = cat(directories[step / 4U % directories.size()], "/", ++count);
          if (step % 4 == 0) RC_ASSERT(symlink(used.outside.c_str(), path.c_str()) == 0);
          if (step % 4 == 1) RC_ASSERT(io::write_file(path, "", 0).has_value());
          if (step % 4 >= 2 && io::make_directories(path)) directories.push_back(path);
        }
        for (const auto& each : directories | std::views::reverse) chmod(each.c_str(), 0);
        RC_ASSERT(runner::remove_folder(used.folder).has_value());
        RC_ASSERT(used.is_gone());
        RC_ASSERT(used.outside_is_intact());
        RC_ASSERT(runner::remove_folder(used.folder).has_value());
      },
      30);
}

TEST_CASE("a removal takes a tree that is deeper than any path, and a wide one") {
  const used_folder used;
  auto deepest = io::open(used.contents, O_PATH).value();
  for (int depth = 0; depth < 3000; ++depth) {
    mkdirat(deepest.get(), "dd", 0700);
    deepest = io::file(openat(deepest.get(), "dd", O_PATH | O_CLOEXEC));
  }
  for (int count = 0; count < 600; ++count) mkdirat(deepest.get(), cat(count).c_str(), 0);
  REQUIRE(deepest);
  CHECK(runner::remove_folder(used.folder));
  CHECK(used.is_gone());
}

TEST_CASE("a removal stops at a bind mount of the same file system") {
  const used_folder used;
  const auto point = used.contents + "/mounted";
  REQUIRE(io::make_directories(point));
  const int child = fork();
  if (child == 0) {
    const bool is_mounted = unshare(CLONE_NEWUSER | CLONE_NEWNS) == 0 &&
                            mount(used.outside.c_str(), point.c_str(), nullptr, MS_BIND, nullptr) == 0;
    const auto removed = runner::remove_folder(used.folder);
    _exit(is_mounted && !removed && removed.error().message.contains("is a mount point") ? 0 : 1);
  }
  int status = -1;
  waitpid(child, &status, 0);
  CHECK(status == 0);
  CHECK(used.outside_is_intact());
}

TEST_CASE("a removal is refused for another volume, a link and a path") {
  const used_folder used;
  auto other = used.folder;
  other.volume_uid = "u2";
  CHECK(runner::remove_folder(other).error().message.contains("no pod has used"));
  REQUIRE(symlink(used.outside.c_str(), (used.folder.root + "/link").c_str()) == 0);
  for (const auto* name : {"link", "..", ".", "", "../outside"}) {
    INFO(name);
    other.name = name;
    CHECK_FALSE(runner::remove_folder(other));
    CHECK_FALSE(runner::provide_folder(other));
  }
  CHECK(io::list_directory(used.outside) == strings{"precious"});
  CHECK(io::is_directory(used.contents));
}
