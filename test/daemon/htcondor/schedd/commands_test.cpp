#include "daemon/htcondor/schedd/commands.hpp"

#include <catch2/catch_test_macros.hpp>

using namespace interlink;

namespace {

bool share_a_submit(const plan::job_request& one, const plan::job_request& other) {
  const auto have_one_shape = [&](bool spooled) {
    return schedd::shape_of(one, spooled) == schedd::shape_of(other, spooled);
  };
  return have_one_shape(false) && have_one_shape(true);
}

}  // namespace

TEST_CASE("jobs share a submit whatever their amounts, requirements, attributes' values and staging") {
  const plan::job_request plain{.needs = {1, 512}, .submit_lines = "requirements = A\nMY.Project = 1"};
  const plan::job_request other{.needs = {8, 513},
                                .grace_period = 99,
                                .submit_lines = "requirements = B, C\nMY.Project = \"$(DOLLAR)x\"",
                                .inputs = "https://h/a",
                                .output_remaps = "a=https://h/b?c$$([MY.Sign])d"};
  CHECK(share_a_submit(plain, other));
  CHECK(share_a_submit({.submit_lines = "request_memory = 1G"},
                       {.needs = {2, 3}, .submit_lines = "request_memory = 2G"}));
}

TEST_CASE("jobs share a submit whatever their priorities, and however long they keep their claims") {
  CHECK(share_a_submit({.submit_lines = "keep_claim_idle = 0", .priority = -5},
                       {.submit_lines = "keep_claim_idle = (MY.RequestGPUs ?: 0) > 0 ? 0 : 60"}));
}

TEST_CASE("jobs do not where one would inherit from another, or a macro would mean something else") {
  CHECK_FALSE(share_a_submit({.submit_lines = "MY.Project = 1"}, {}));
  CHECK_FALSE(share_a_submit({.needs = {.gpus = 1}}, {}));
  CHECK_FALSE(share_a_submit({.runner_path = "/a"}, {}));
  CHECK_FALSE(share_a_submit({.submit_lines = "universe = a"}, {.submit_lines = "universe = b"}));
  const auto* const builds_on_ours = "request_cpus = $(request_cpus) * 2";
  CHECK_FALSE(
      share_a_submit({.needs = {1}, .submit_lines = builds_on_ours}, {.needs = {2}, .submit_lines = builds_on_ours}));
}
