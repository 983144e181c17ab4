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
  for (const auto& part : pool.roles) {
    const auto found = count_pods(listing, cat(part.name, "|", revision(pool, part), "|"));
    ready = ready && found.ready == pool.count_of(part);
    const auto reasons = join(strings(found.reasons.begin(), found.reasons.end()), ", ");
    parts.push_back(
        cat(part.name, " ", found.ready, "/", pool.count_of(part), reasons.empty() ? "" : cat(" (", reasons, ")")));
  }
  return {ready, join(parts, ", ")};
}

}  // namespace interlink::pool
