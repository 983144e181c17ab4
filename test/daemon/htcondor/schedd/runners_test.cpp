#include "daemon/htcondor/schedd/runners.hpp"

#include <catch2/catch_test_macros.hpp>

#include "common/io/child.hpp"
#include "common/io/files.hpp"
#include "daemon/config/architecture.hpp"
#include "support/scratch.hpp"

using namespace interlink;

TEST_CASE("the bundle starts the runner of the architecture that the kernel names") {
  const scratch directory;
  for (const auto& each : config::architectures)
    REQUIRE(io::write_file(directory / ("runner" + schedd::runner_suffix(each.name)),
                           cat("#!/bin/sh\necho ", each.name, " $#\n")));
  config::settings config;
  config.flavors["mixed"].architectures = {"aarch64", "x86_64"};
  REQUIRE(schedd::provide_runners(config, directory / "runner", directory.path()));

  const auto run_on = [&](std::string_view machine) {
    const auto script = cat("uname() { echo ", machine, "; }; . \"$0\"");
    return io::run(io::run_command(
        {.arguments = {"/bin/sh", "-c", script, cat("./", schedd::runner_bundle)}, .directory = directory.path()}, {}));
  };
  CHECK(run_on("aarch64").output == "aarch64 0\n");
  CHECK(run_on("x86_64").output == "x86_64 0\n");
  CHECK_FALSE(run_on("riscv64").succeeded());
}
