#pragma once

#include "daemon/frontends/interlink/routes.hpp"

/// The administrator's routes, which docs/reference/openapi.yaml describes.
namespace interlink::api {

/// In Prometheus' text format.
std::string render_metrics(backend& parts);

task<http::reply> handle_health(backend* parts, http::request* request);
task<http::reply> handle_readiness(backend* parts, http::request* request);
task<http::reply> handle_metrics(backend* parts, http::request* request);
task<http::reply> handle_pods(backend* parts, http::request* request);
task<http::reply> handle_node(backend* parts, http::request* request);
task<http::reply> handle_inventory(backend* parts, http::request* request);

}  // namespace interlink::api
