#pragma once

#include "daemon/frontends/interlink/backend.hpp"
#include "daemon/server/message.hpp"

/// interLink's routes, which docs/reference/openapi.yaml describes. They serve no pod that the daemon has as a node.
namespace interlink::api {

inline http::reply json_reply(const json::object& body) { return {.body = to_text(body)}; }

task<http::reply> handle_create(backend* daemon, http::request* request);
task<http::reply> handle_delete(backend* daemon, http::request* request);
task<http::reply> handle_status(backend* daemon, http::request* request);
task<http::reply> handle_logs(backend* daemon, http::request* request);
task<http::reply> handle_system_info(backend* daemon, http::request* request);
/// As `handle_delete`, but the daemon's own user and root may name any pod.
task<http::reply> handle_operators_delete(backend* daemon, http::request* request);

}  // namespace interlink::api
