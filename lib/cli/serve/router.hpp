#pragma once

#include <span>

#include "daemon/frontends/interlink/backend.hpp"
#include "daemon/server/message.hpp"

namespace interlink::api {

/// A row of the API's table of routes.
struct route {
  std::string_view method;
  std::string_view path;
  task<http::reply> (*handle)(backend*, http::request*);
};

std::span<const route> routes();
/// Answers by the table of routes, and keeps the requests' metrics.
http::handler make_router(backend& daemon);

}  // namespace interlink::api
