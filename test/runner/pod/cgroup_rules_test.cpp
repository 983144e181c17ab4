#include "runner/htcondor/cgroup_rules.hpp"

#include <catch2/catch_test_macros.hpp>

using namespace interlink;
using runner::oom_killer;

TEST_CASE("the job's cgroup is the one it starts in, or the slice of the same name above its scope") {
  CHECK(runner::job_cgroup_of("/cg/htcondor/slot1_1") == "/cg/htcondor/slot1_1");
  CHECK(runner::job_cgroup_of("/cg/slot1_1@a.b.slice/slot1_1@a.b.scope") == "/cg/slot1_1@a.b.slice");
  CHECK(runner::job_cgroup_of("/cg/app.slice/terminal.scope") == "/cg/app.slice/terminal.scope");
  CHECK(runner::job_cgroup_of("/cg/my-job.slice/job.scope") == "/cg/my-job.slice/job.scope");
}

TEST_CASE("a cgroup that the job shares with another process is not the job's") {
  CHECK(runner::holds_only("7\n", {7, 5}));
  CHECK(runner::holds_only("5\n7\n", {7, 5}));
  CHECK_FALSE(runner::holds_only("3\n7\n", {7, 5}));
  // One outside this PID namespace, and a file that could not be read.
  CHECK_FALSE(runner::holds_only("0\n7\n", {7, 5}));
  CHECK_FALSE(runner::holds_only("", {7}));
}

TEST_CASE("the pod's cgroup is full before the job's") {
  CHECK(runner::memory_max_below(cat(128 << 20, "\n"), 2 << 20) == cat(125 << 20));
  CHECK(runner::memory_max_below(cat(128 << 20, "\n"), 127 << 20) == cat(64 << 20));
  CHECK(runner::memory_max_below("max\n", 2 << 20) == "max");
}

TEST_CASE("the kernel kills a container only under a starter that does not blame the job for it") {
  const auto killer = [](std::string_view version) {
    return runner::oom_killer_for(cat("$CondorVersion: ", version, " 2025-06-12 BuildID: 1 $"));
  };
  for (const auto* version : {"24.0.8", "24.0.22", "24.8.1", "24.12.4", "25.0.1"})
    CHECK(killer(version) == oom_killer::kernel);
  for (const auto* version : {"10.9.0", "23.9.6", "23.10.29", "24.0.7", "24.1.1", "24.7.3", "", "x"})
    CHECK(killer(version) == oom_killer::runner);
}

TEST_CASE("a container's cgroup has the kubelet's limits") {
  const shim::cgroup_limits limits{.memory = 4096, .millicpus = 250};
  CHECK(runner::limit_files(limits, oom_killer::kernel) ==
        string_map{{"cpu.max", "25000 100000\n"}, {"memory.max", "4096\n"}, {"memory.swap.max", "0\n"}});
  CHECK(runner::limit_files({}, oom_killer::kernel) ==
        string_map{{"cpu.max", "max 100000\n"}, {"memory.max", "max\n"}, {"memory.swap.max", "max\n"}});
  const auto held_back = runner::limit_files(limits, oom_killer::runner);
  CHECK(held_back.at("memory.high") == "4096\n");
  CHECK(held_back.at("memory.max") == "max\n");

  CHECK(runner::max_processes(0) == 4096);
  CHECK(runner::max_processes(8) == 32768);
  CHECK(runner::max_processes(INT64_MAX) == 4 << 20);
}

TEST_CASE("a cgroup's memory is read with and without its caches") {
  const std::string old_kernel = "anon 100\nfile 900\nkernel_stack 1\npagetables 2\nshmem 40\ninactive_file 600\n";
  const auto memory = runner::parse_cgroup_memory("1020\n", old_kernel).value();
  CHECK(memory.working_set == 420);
  CHECK(memory.unreclaimable == 143);
  CHECK(runner::parse_cgroup_memory("1020\n", old_kernel + "kernel 20\nslab_reclaimable 5\n")->unreclaimable == 155);
  CHECK(runner::parse_cgroup_memory("500\n", old_kernel)->working_set == 0);
  CHECK_FALSE(runner::parse_cgroup_memory("", old_kernel));
  CHECK_FALSE(runner::parse_cgroup_memory("1020\n", ""));
  CHECK(runner::cgroup_counter("oom_kill 2\noom 1\n", "oom") == 1);
}
