#include "cli/serve/router.hpp"

#include "common/util/log.hpp"
#include "common/util/metrics.hpp"
#include "daemon/frontends/admin/routes.hpp"

namespace interlink::api {
namespace {

constexpr std::array route_table{route{"GET", "/status", handle_status},
                                 route{"POST", "/create", handle_create},
                                 route{"POST", "/delete", handle_delete},
                                 route{"GET", "/getLogs", handle_logs},
                                 route{"GET", "/system-info", handle_system_info},
                                 route{"GET", "/healthz", handle_health},
                                 route{"GET", "/readyz", handle_readiness},
                                 route{"GET", "/metrics", handle_metrics},
                                 route{"GET", "/pods", handle_pods},
                                 route{"POST", "/pods/delete", handle_operators_delete},
                                 route{"GET", "/node", handle_node},
                                 route{"GET", "/network", handle_network},
                                 route{"GET", "/inventory", handle_inventory}};

constexpr metrics::family request_latency{"interlink_request_duration_seconds",
                                          "Time from a whole request to the start of its answer."};
constexpr metrics::family request_failures{"interlink_request_failures_total",
                                           "Requests that were not answered with 200."};

using latencies = std::array<metrics::histogram*, route_table.size()>;

task<http::reply> dispatch(backend* daemon, const latencies* timings, http::request* request) {
  const auto* found = std::ranges::find(route_table, request->path, &route::path);
  if (found == route_table.end()) co_return http::error_reply(404, cat("there is no route ", quote(request->path)));
  if (found->method != request->method) {
    auto rejection = http::error_reply(405, cat(found->path, " takes only ", found->method));
    rejection.allow = found->method;
    co_return rejection;
  }
  const auto began = steady_now();
  auto response = co_await found->handle(daemon, request);
  timings->at(static_cast<std::size_t>(found - route_table.begin()))->observe(steady_now() - began);
  if (response.status != 200)
    ++metrics::counter(request_failures,
                       metrics::format_labels({{"route", found->path}, {"code", cat(response.status)}}));
  if (log::enabled(log::level::debug)) log::debug(found->path, request->session_tag(), ": ", response.status);
  co_return response;
}

}  // namespace

std::span<const route> routes() { return route_table; }

http::handler make_router(backend& daemon) {
  latencies timings{};
  std::ranges::transform(route_table, timings.begin(), [](const route& each) {
    return &metrics::latency(request_latency, metrics::format_labels({{"route", each.path}}));
  });
  return [&daemon, timings](http::request& request) { return dispatch(&daemon, &timings, &request); };
}

}  // namespace interlink::api
