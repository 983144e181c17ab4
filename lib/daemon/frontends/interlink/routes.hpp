#pragma once

#include "daemon/frontends/interlink/backend.hpp"
#include "daemon/server/message.hpp"

/// interLink's routes, which docs/reference/openapi.yaml describes. They serve no pod that the daemon has as a node.
namespace interlink::api {

inline http::reply json_reply(const json::object& body) { return {.body = to_text(body)}; }

task<http::reply> handle_create(backend* parts, http::request* request);
task<http::reply> handle_delete(backend* parts, http::request* request);
task<http::reply> handle_status(backend* parts, http::request* request);
task<http::reply> handle_logs(backend* parts, http::request* request);
task<http::reply> handle_system_info(backend* parts, http::request* request);
/// As `handle_delete`, but the daemon's own user and root may name any pod.
task<http::reply> handle_operators_delete(backend* parts, http::request* request);

}  // namespace interlink::api
