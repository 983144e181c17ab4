#pragma once

#include <set>

#include "common/util/json.hpp"

namespace interlink::kubelet {

/// What of the Node object decides whether a pod fits it.
struct node_traits {
  std::string name;
  string_map labels;
  std::set<std::string> resources;  // the names of those that are allocatable
};

/// Throws `validation_error`.
inline node_traits read_node_traits(const field& node) {
  node_traits traits{.name = node["metadata"]["name"].text(), .labels = node["metadata"]["labels"].text_map()};
  for (const auto& [name, amount] : node["status"]["allocatable"].members()) {
    if (amount.text() != "0") traits.resources.insert(name);
  }
  return traits;
}

}  // namespace interlink::kubelet
