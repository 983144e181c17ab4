#include "runner/shim/cgroup_files.hpp"

#include <catch2/catch_test_macros.hpp>

using namespace interlink;

TEST_CASE("a controller is looked for at its top and in the process's cgroup") {
  const auto found = [](std::string_view place, std::string_view root) {
    const auto mountinfo = cat("1 0 0:1 / /sys/fs/cgroup/cpuset rw - cgroup c rw,cpuset\n2 0 0:2 ", root,
                               " /sys/fs/cgroup/cpu rw - cgroup c rw,cpu,cpuacct\n");
    return shim::controller_directories(cat("3:cpuset:/x\n2:cpu,cpuacct:", place, "\n"), mountinfo, "cpu");
  };
  CHECK(found("/a/job", "/") == strings{"/sys/fs/cgroup/cpu", "/sys/fs/cgroup/cpu/a/job"});
  CHECK(found("/a/job", "/a") == strings{"/sys/fs/cgroup/cpu", "/sys/fs/cgroup/cpu/job"});
  CHECK(found("/a", "/a") == strings{"/sys/fs/cgroup/cpu"});
  CHECK(found("/", "/") == strings{"/sys/fs/cgroup/cpu"});
}

TEST_CASE("limits are spelt as the kernel spells them") {
  CHECK(shim::version_2_files({.memory = 4096}) == string_map{{"cpu.max", "max 100000\n"}, {"memory.max", "4096\n"}});
  CHECK(shim::version_1_files({.millicpus = 1}) ==
        string_map{{"cpu.cfs_period_us", "100000\n"}, {"cpu.cfs_quota_us", "1000\n"}});
}
