#include "daemon/jobs/pods/unasked.hpp"

#include <algorithm>

namespace interlink::pods {
namespace {

/// Leaves room for one lost ping.
constexpr duration max_pause_between_calls = 75s;

}  // namespace

void interlink_calls::series::extend(instant now) {
  if (!first || now > last + max_pause_between_calls) first = now;
  last = now;
}

duration interlink_calls::series::length_since(instant moment) const {
  if (!first || last < moment) return {};
  return last - std::max(*first, moment);
}

bool interlink_calls::add_node(std::string_view node) {
  if (node.empty() || by_node_.size() >= max_nodes) return false;
  return by_node_.try_emplace(std::string(node)).second;
}

void interlink_calls::record_poll(std::string_view node, instant now) {
  from_any_node_.extend(now);
  if (const auto found = by_node_.find(node); found != by_node_.end()) found->second.extend(now);
}

duration interlink_calls::time_ignored(std::string_view node, instant last_polled) const {
  if (by_node_.size() <= 1) return from_any_node_.length_since(last_polled);
  const auto found = by_node_.find(node);
  if (found == by_node_.end()) return {};
  return found->second.length_since(last_polled);
}

}  // namespace interlink::pods
