#include "daemon/jobs/pods/placement.hpp"

#include <algorithm>

namespace interlink::pods {
namespace {

/// Without a limit there is more room than under any, and most where the jobs are fewest.
std::int64_t room_of(const candidate& each) {
  const std::int64_t limit = each.entry->max_jobs > 0 ? each.entry->max_jobs : INT64_MAX;
  return limit - static_cast<std::int64_t>(each.jobs);
}

auto merit_of(const candidate& each) { return std::tuple(each.has_room(), each.health, room_of(each)); }

}  // namespace

const candidate* choose_access_point(std::span<const candidate> all, std::string_view pod_namespace) {
  const auto lists_it = [&](const candidate& each) {
    return std::ranges::contains(each.entry->namespaces, pod_namespace);
  };
  const bool has_its_own = std::ranges::any_of(all, lists_it);
  const candidate* best = nullptr;
  for (const auto& each : all) {
    const bool accepts_namespace = has_its_own ? lists_it(each) : each.entry->namespaces.empty();
    if (accepts_namespace && (best == nullptr || merit_of(each) > merit_of(*best))) best = &each;
  }
  return best;
}

schedd::contact combine_contacts(const std::map<std::string, schedd::contact>& by_name) {
  schedd::contact answering{.since = INT64_MAX};
  schedd::contact silent{.reachable = false};
  bool all_are_checked = true;
  for (const auto& [name, each] : by_name) {
    if (each.checked == 0) {
      all_are_checked = false;
    } else if (each.reachable) {
      answering.checked = std::max(answering.checked, each.checked);
      answering.since = std::min(answering.since, each.since);
    } else {
      silent.checked = std::max(silent.checked, each.checked);
      silent.since = std::max(silent.since, each.since);
      if (!silent.error_message.empty()) silent.error_message += "; ";
      if (!name.empty()) silent.error_message += name + ": ";
      silent.error_message += each.error_message;
    }
  }
  if (answering.checked != 0) return answering;
  return all_are_checked ? silent : schedd::contact{};
}

}  // namespace interlink::pods
