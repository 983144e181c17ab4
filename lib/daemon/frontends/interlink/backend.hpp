#pragma once

#include "daemon/htcondor/capacity/monitor.hpp"
#include "daemon/jobs/pods/service.hpp"

namespace interlink::api {

/// What the endpoints work with.
struct backend {
  const config::settings& config;
  pods::service& pods;
  capacity::monitor& node;
  io::semaphore planning{1};
  /// For a daemon that is to be a node: why it is none at present, or empty.
  std::function<std::string()> node_error;
  /// With a Link: "up", or why the pod's is not. Empty for a pod that does not run.
  std::function<std::string(const std::string& uid)> link_state;
};

}  // namespace interlink::api
