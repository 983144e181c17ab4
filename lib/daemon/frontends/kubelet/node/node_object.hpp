#pragma once

#include "common/util/stored.hpp"
#include "daemon/htcondor/capacity/monitor.hpp"

/// What the daemon makes of its Node. No IO. These throw `validation_error`.
namespace interlink::kubelet {

inline constexpr std::string_view ownership_annotation = "htcondor-job.vk.io/owned";
inline constexpr std::string_view interlink_taint = "virtual-node.interlink/no-schedule";
inline constexpr std::string_view outage_taint = "htcondor-job.vk.io/schedd-unavailable";

/// What the daemon has set, so that it can take that back and leave the rest. It is kept on the Node itself.
struct ownership {
  int version = 1;
  std::string instance;
  strings predecessors;  // earlier instances, until their jobs have been removed
  string_map labels;
  string_map taints;  // values by KEY:EFFECT
  strings resources;
  strings annotations;  // their keys
};
BOOST_DESCRIBE_STRUCT(ownership, (), (version, instance, predecessors, labels, taints, resources, annotations))

ownership ownership_of(const field& node);

/// Whether a kubelet on a real machine has registered it.
bool is_a_real_node(const field& node);

/// What the Node object is made from.
struct desired_node {
  capacity::description described;
  std::string instance;
  strings retired;            // the predecessors that have no jobs any more
  bool default_taint = true;  // whether it gets `interlink_taint`
  std::string architecture;
  std::string pod_network;     // what it announces to network agents; empty if nothing
  std::string server_version;  // the API server's gitVersion; empty if it has not told
};

/// `node` with the labels, annotations, taints and ownership that it should have. What others have set stays.
json::object with_our_settings(const json::object& node, const desired_node& desired);

/// `node` with the status that it should have. `formerly_ours` are the resources that may go.
json::object with_our_status(const json::object& node, const desired_node& desired, const strings& formerly_ours,
                             timestamp now);

/// Whether they differ in more than the conditions' heartbeats and messages, which change all the time.
bool status_differs(json::object left, json::object right);

}  // namespace interlink::kubelet
