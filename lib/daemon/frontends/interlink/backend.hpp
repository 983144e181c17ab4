#pragma once

#include "daemon/htcondor/capacity/monitor.hpp"
#include "daemon/jobs/pods/service.hpp"

namespace interlink::api {

/// What the endpoints work with.
struct backend {
  const config::settings& config;
  pods::service& pods;
  capacity::monitor& node;
  /// Why the daemon is not the node that it is configured to be; otherwise empty.
  const std::function<std::string()> node_error;
  /// "up", or why the pod's link is not. Empty without a Link section, and for a pod that does not run.
  const std::function<std::string(const std::string& uid)> link_state;
  /// Nothing unless the node's pods are part of the cluster's network.
  const std::function<std::optional<json::object>()> network_report;
  io::semaphore planning{1};  // held by the create that is being planned
};

}  // namespace interlink::api
