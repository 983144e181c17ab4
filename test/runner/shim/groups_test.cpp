#include "runner/shim/groups.hpp"

#include "runner/shim/account.hpp"
#include "support/property.hpp"

using namespace interlink;

namespace {

constexpr std::string_view subordinate_groups = "         0       1000          1\n         1     100000      65536\n";

}  // namespace

TEST_CASE("the pod's groups are merged with the image's, unless the policy is Strict") {
  const shim::account_files files{"web:x:101:102::/:\n", "adm:x:4:web\n"};
  shim::start_request start{.image_user = "web", .security = {.groups = {102, 2000}}};
  CHECK(shim::choose_account(start, files).value().supplementary_groups == std::vector{4U, 2000U});
  start.security.strict_groups = true;
  CHECK(shim::choose_account(start, files).value().supplementary_groups == std::vector{2000U});
}

TEST_CASE("a user has exactly its groups, and sees the volumes' by its id") {
  for_all([] {
    const auto any_id = rc::gen::inRange<std::uint32_t>(0, 6);
    shim::start_request start{.security = {.user = 1, .group = *any_id}, .subordinate_ids = true};
    start.security.groups = {*any_id, *any_id, *any_id};
    const auto fs_group = start.security.groups.front();
    start.volume_group = fs_group;
    const auto user = shim::choose_account(start, {}).value();
    const auto mapping = shim::map_groups(start, user, subordinate_groups, false).value();

    std::map<std::uint32_t, std::uint32_t> shown;
    for (const auto& line : split(mapping.map, "\n")) {
      const auto ids = split(line, " ");
      const auto inner = to_number<std::uint32_t>(ids.at(0)).value();
      RC_ASSERT(shown.emplace(to_number<std::uint32_t>(ids.at(1)).value(), inner).second);
    }
    std::vector<std::uint32_t> groups;
    groups.reserve(mapping.supplementary_groups.size());
    for (const auto each : mapping.supplementary_groups) groups.push_back(shown.at(each));
    RC_ASSERT(groups == user.supplementary_groups);
    RC_ASSERT(shown.at(mapping.group) == user.group);
    RC_ASSERT(shown.at(fs_group) == fs_group);
  });
}

TEST_CASE("a user goes without its groups where they are out of reach, or would cost it the job's") {
  shim::start_request start{.security = {.groups = {65536}}, .subordinate_ids = true};
  CHECK(shim::map_groups(start, {.supplementary_groups = {65536}}, subordinate_groups, true));
  CHECK_FALSE(shim::map_groups(start, {.supplementary_groups = {65537}}, subordinate_groups, false));
  start.uses_machines_files = true;
  CHECK(shim::map_groups(start, {.supplementary_groups = {5}}, subordinate_groups, false));
  CHECK_FALSE(shim::map_groups(start, {.supplementary_groups = {5}}, subordinate_groups, true));
}
