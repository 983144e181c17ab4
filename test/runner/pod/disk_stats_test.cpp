#include "runner/pod/disk_stats.hpp"

#include "common/io/files.hpp"
#include "common/link/packet.hpp"
#include "common/util/stored.hpp"
#include "runner/pod/usage_reporter.hpp"
#include "support/property.hpp"
#include "support/scratch.hpp"

using namespace interlink;

TEST_CASE("a directory's figures follow no links, and stay until the next measurement") {
  const scratch inside;
  const scratch outside;
  REQUIRE(io::write_file(outside.path() + "/large", std::string(4 << 20, 'x'), 0600));
  REQUIRE(io::write_file(inside.path() + "/file", std::string(1 << 20, 'x'), 0600));
  std::filesystem::create_directory_symlink(outside.path(), inside.path() + "/link");
  const runner::storage_place place{.name = "v", .directory = inside.path()};
  const runner::storage_place missing{.name = "w", .directory = inside.path() + "/missing"};

  runner::disk_stats disks;
  io::run(disks.measure({place, missing}));
  std::filesystem::remove(inside.path() + "/file");
  const auto found = disks.find(place).value_or(link::disk_usage{});
  CHECK(found.used_bytes < 2 << 20);
  CHECK(found.used_inodes == 3);
  CHECK_FALSE(disks.find(missing));
  CHECK(disks.next_due(1h) > steady_now());

  disks.stop();
  io::run(disks.measure({place}));
  CHECK_FALSE(disks.find(place));
}

TEST_CASE("a pod with very many volumes still reports its CPU and memory") {
  link::outcome all{.usage = {{.name = "main", .memory_bytes = 1, .rootfs = link::disk_usage{}}}};
  CHECK(runner::fit_into_packet(all).usage.at(0).rootfs);
  all.volumes.assign(1000, {.name = std::string(60, 'v')});
  const auto fitted = runner::fit_into_packet(all);
  CHECK(stored::encode(fitted).size() <= link::max_payload);
  CHECK(fitted.usage.at(0).memory_bytes == 1);
  CHECK_FALSE(fitted.usage.at(0).rootfs);
}
