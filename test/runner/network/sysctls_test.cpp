#include "runner/network/sysctls.hpp"

#include <catch2/catch_test_macros.hpp>

using namespace interlink;

TEST_CASE("the groups that may ping are cut to those of the user namespace") {
  const std::string_view own_group = "         0       1000          1\n";
  const auto with_subordinates = cat(own_group, "         1     100000      65536\n");
  CHECK(runner::within_mapped_groups("0 2147483647", own_group) == "0 0");
  CHECK(runner::within_mapped_groups("1000\t2000", own_group) == "0 0");
  CHECK(runner::within_mapped_groups("0 2147483647", with_subordinates) == "0 65536");
  CHECK(runner::within_mapped_groups("1000 2000", with_subordinates) == "1000 2000");
  // The first lets no group ping. The kernel judges the others.
  for (const auto* range : {"1 0", "0", "all groups", ""})
    CHECK(runner::within_mapped_groups(range, own_group) == range);
}
