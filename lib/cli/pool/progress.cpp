#include "cli/pool/progress.hpp"

#include <set>

#include "cli/pool/manifests.hpp"

namespace interlink::pool {
namespace {

struct role_progress {
  int ready = 0;
  std::set<std::string> reasons;
};

role_progress count_pods(std::string_view listing, const std::string& prefix) {
  role_progress found;
  while (!listing.empty()) {
    auto line = take_until(listing, '\n');
    if (!line.starts_with(prefix)) continue;
    line.remove_prefix(prefix.size());
    if (!take_until(line, '|').empty()) continue;
    if (take_until(line, '|') == "True") ++found.ready;
    for (const auto& reason : split(line, "| ")) {
      if (found.reasons.size() < 5) found.reasons.insert(one_line(reason, 60));
    }
  }
  return found;
}

}  // namespace

std::string pod_listing_format() {
  const auto label = [](std::string_view key) { return cat("{.metadata.labels.", replace_all(key, ".", "\\."), "}|"); };
  return cat("jsonpath={range .items[*]}", label(role_label), label(revision_label),
             R"({.metadata.deletionTimestamp}|{.status.conditions[?(@.type=="Ready")].status}|)",
             R"({.status.conditions[?(@.type=="PodScheduled")].reason}|)",
             R"({.status.containerStatuses[*].state.waiting.reason}{"\n"}{end})");
}

progress read_progress(const spec& pool, std::string_view listing) {
  bool ready = true;
  strings parts;
  for (const auto& node_role : pool.roles) {
    const auto found = count_pods(listing, cat(node_role.name, "|", revision(pool, node_role), "|"));
    ready = ready && found.ready == pool.count_of(node_role);
    const auto reasons = join(strings(found.reasons.begin(), found.reasons.end()), ", ");
    parts.push_back(cat(node_role.name, " ", found.ready, "/", pool.count_of(node_role),
                        reasons.empty() ? "" : cat(" (", reasons, ")")));
  }
  return {ready, join(parts, ", ")};
}

}  // namespace interlink::pool
