#pragma once

#include "node/survey.hpp"

/// The figures that the node reports, and the ping that carries them.
namespace interlink::node {

/// Kubernetes quantities, as text. An unknown one is empty.
struct figures {
  std::string cpu;
  std::string memory;
  std::string pods;
  string_map accelerators;
  bool operator==(const figures&) const = default;
};

/// The content of a ping.
struct report {
  std::string status = "ok";
  figures resources;
  std::optional<std::vector<config::taint>> taints;
};

/// The pool's figures in the configured mode, raised to the minimum.
figures pool_figures(const snapshot& pool, const config::capacity_settings& rules);
/// Checks what ClusterResourcesScript printed.
result<report> read_report(std::string_view output);
figures within_quota(figures given, const config::quota_settings& quota);
/// Kubernetes keeps a figure that is left out, so accelerators that have left the pool must read as zero.
/// `reported` remembers them from one ping to the next.
void zero_vanished(figures& now, string_map& reported);

json::array taints_json(const std::vector<config::taint>& taints);
std::string ping_json(const report& content);

}  // namespace interlink::node
