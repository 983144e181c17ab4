#pragma once

#include "cli/serve/router.hpp"

/// docs/openapi.yaml describes each of these.
namespace interlink::api {

inline http::reply json_reply(const json::object& body) { return {.body = to_text(body)}; }

// interLink's, in interlink.cpp. They serve no pod that the daemon has as a node.
task<http::reply> handle_create(backend* parts, http::request* request);
task<http::reply> handle_delete(backend* parts, http::request* request);
task<http::reply> handle_status(backend* parts, http::request* request);
task<http::reply> handle_logs(backend* parts, http::request* request);
task<http::reply> handle_system_info(backend* parts, http::request* request);
/// As `handle_delete`, but the daemon's own user and root may name any pod.
task<http::reply> handle_operators_delete(backend* parts, http::request* request);

// The operator's, in operations.cpp.
task<http::reply> handle_health(backend* parts, http::request* request);
task<http::reply> handle_readiness(backend* parts, http::request* request);
task<http::reply> handle_metrics(backend* parts, http::request* request);
task<http::reply> handle_pods(backend* parts, http::request* request);
task<http::reply> handle_node(backend* parts, http::request* request);
task<http::reply> handle_inventory(backend* parts, http::request* request);

}  // namespace interlink::api
