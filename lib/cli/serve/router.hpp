#pragma once

#include <span>

#include "daemon/server/message.hpp"
#include "daemon/htcondor/capacity/monitor.hpp"
#include "daemon/jobs/pods/service.hpp"

namespace interlink::api {

/// What the endpoints work with.
struct backend {
  const config::settings& site;
  pods::service& pods;
  node::monitor& node;
  os::semaphore planning{1};
  /// For a daemon that is to be a node: why it is none at present, or empty.
  std::function<std::string()> node_problem;
  /// With a Link: "up", or why the pod's is not. Empty for a pod that does not run.
  std::function<std::string(const std::string& uid)> link_state;
};

/// In Prometheus' text format.
std::string render_metrics(backend& parts);

struct route {
  std::string_view method;
  std::string_view path;
  task<http::reply> (*handle)(backend*, http::request*);
};

std::span<const route> routes();
/// Answers by the table of routes, and keeps the requests' metrics.
http::handler make_router(backend& parts);

}  // namespace interlink::api
