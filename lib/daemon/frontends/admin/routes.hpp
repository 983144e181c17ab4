#pragma once

#include "daemon/frontends/interlink/routes.hpp"

/// The administrator's routes, which docs/reference/openapi.yaml describes.
namespace interlink::api {

/// In Prometheus' text format.
std::string render_metrics(backend& daemon);

task<http::reply> handle_health(backend* daemon, http::request* request);
task<http::reply> handle_readiness(backend* daemon, http::request* request);
task<http::reply> handle_metrics(backend* daemon, http::request* request);
task<http::reply> handle_pods(backend* daemon, http::request* request);
task<http::reply> handle_node(backend* daemon, http::request* request);
task<http::reply> handle_network(backend* parts, http::request* request);
task<http::reply> handle_inventory(backend* daemon, http::request* request);

}  // namespace interlink::api
