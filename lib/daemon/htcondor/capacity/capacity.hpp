#pragma once

#include "daemon/htcondor/capacity/snapshot.hpp"

/// The figures that the node reports, and the ping that carries them. Pure functions.
namespace interlink::capacity {

/// Kubernetes quantities, as text. An unknown one is empty.
struct figures {
  std::string cpu;
  std::string memory;
  std::string pods;
  string_map accelerators;  // interLink's word for every other resource, ephemeral-storage included

  bool operator==(const figures&) const = default;
  /// Whether nothing at all is known.
  [[nodiscard]] bool empty() const { return *this == figures(); }
};

/// The content of a ping.
struct report {
  std::string status = "ok";
  figures resources;
  std::optional<std::vector<config::taint>> taints;  // an empty list is sent, and clears the taints
  std::string error;                                 // why the node takes no pods
};

/// Keeps new pods away during an outage. interLink keeps a figure that a ping leaves out, so each figure that is set to
/// zero must be sent again afterwards.
class outage_capacity {
 public:
  /// Both take the figures that the node would have without the outage, as far as they are known.
  figures withdraw(const figures& usual);
  figures restore(figures usual);
  [[nodiscard]] bool is_withdrawn() const { return is_withdrawn_; }

 private:
  bool is_withdrawn_ = false;
  bool has_zeroed_pods_ = false;
};

/// The pool's figures in the configured mode, or else in the frontend's default, raised to the minimum.
figures pool_figures(const snapshot& pool, const config::capacity_settings& rules,
                     config::capacity_mode default_mode = config::capacity_mode::available);
/// Checks what ClusterResourcesScript printed. A failure names the field.
result<report> read_report(std::string_view output);
/// Lowers each figure to its quota.
figures within_quota(figures given, const config::quota_settings& quota);
/// Kubernetes keeps a figure that is left out, so accelerators that have left the pool must read as zero.
/// `reported` remembers them from one ping to the next.
void zero_vanished(figures& now, string_map& reported);

json::array taints_json(const std::vector<config::taint>& taints);
/// Leaves out what is unknown.
std::string ping_json(const report& content);

}  // namespace interlink::capacity
