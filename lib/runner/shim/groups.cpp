#include "runner/shim/groups.hpp"

#include <algorithm>

namespace interlink::shim {
namespace {

/// The kernel takes a map only in one write of less than a page.
constexpr std::size_t max_mapped_groups = 128;

/// The user's group is the job's, which is 0 in the pod's namespace, unless the volumes would then show a wrong id.
bool needs_pods_ids(const start_request& start, const account& user) {
  return user.group != 0 && (start.volume_group == user.group || start.volume_group == 0U);
}

}  // namespace

bool is_mapped(std::uint32_t id, std::string_view map) {
  while (!map.empty()) {
    const auto columns = split(take_until(map, '\n'), " ");
    if (columns.size() != 3) continue;
    const auto first = to_number(columns[0]).value_or(0);
    if (id >= first && id - first < to_number(columns[2]).value_or(0)) return true;
  }
  return false;
}

bool needs_group_mapping(const start_request& start, const account& user) {
  return !user.supplementary_groups.empty() || needs_pods_ids(start, user);
}

result<group_mapping> map_groups(const start_request& start, const account& user, std::string_view pods_map,
                                 bool job_has_groups) {
  if (!start.subordinate_ids) return fail("the machine gives the job no subordinate ids", fault::forbidden);
  if (user.supplementary_groups.size() > max_mapped_groups)
    return fail(cat("they are over ", max_mapped_groups), fault::forbidden);
  const bool has_pods_ids = needs_pods_ids(start, user);
  if (start.uses_machines_files && (job_has_groups || has_pods_ids))
    return fail("it keeps the job's groups for the machine's directories and devices", fault::forbidden);
  if (job_has_groups && start.security.groups.empty()) return fail("it keeps the job's groups", fault::forbidden);

  // Otherwise the user's group and 0 change places.
  const auto in_pod = [&](std::uint32_t id) {
    if (has_pods_ids || (id != 0 && id != user.group)) return id;
    return id == 0 ? user.group : 0U;
  };
  group_mapping mapping{.group = in_pod(user.group)};
  for (const auto id : user.supplementary_groups) mapping.supplementary_groups.push_back(in_pod(id));
  auto shown = user.supplementary_groups;
  shown.push_back(user.group);
  // The image's files have the job's group.
  if (has_pods_ids && !std::ranges::contains(shown, 0U)) shown.push_back(0);
  for (const auto id : shown) {
    if (!is_mapped(in_pod(id), pods_map))
      return fail(cat("the job's subordinate ids end before ", in_pod(id)), fault::forbidden);
    mapping.map += cat(id, " ", in_pod(id), " 1\n");
  }
  return mapping;
}

}  // namespace interlink::shim
