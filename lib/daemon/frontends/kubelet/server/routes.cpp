#include "daemon/frontends/kubelet/server/routes.hpp"

#include <algorithm>
#include <array>

#include "common/util/text.hpp"

namespace interlink::kubelet {
namespace {

struct kubelet_route {
  std::string_view method;
  std::string_view path;  // a segment in braces matches any
  route_id id;
  node_permission permission;
  std::optional<node_permission> alternative = std::nullopt;
};

constexpr std::string_view any_method;

/// The subresources are a kubelet's. A session needs `create` whichever method asks for it, so that the permission to
/// read does not let a caller run commands.
constexpr auto kubelet_routes = std::to_array<kubelet_route>({
    {any_method, "/exec/{namespace}/{pod}/{container}", route_id::exec, {"create", "proxy"}},
    {any_method, "/attach/{namespace}/{pod}/{container}", route_id::attach, {"create", "proxy"}},
    {any_method, "/portForward/{namespace}/{pod}", route_id::port_forward, {"create", "proxy"}},
    {"GET", "/containerLogs/{namespace}/{pod}/{container}", route_id::container_logs, {"get", "proxy"}},
    {"GET", "/healthz", route_id::health, {"get", "proxy"}},
    {"GET", "/pods", route_id::pod_list, {"get", "proxy"}, node_permission{"get", "pods"}},
    {"GET", "/metrics/cadvisor", route_id::cadvisor_metrics, {"get", "metrics"}},
    {"GET", "/metrics/probes", route_id::probe_metrics, {"get", "metrics"}},
    {"GET", "/metrics", route_id::daemon_metrics, {"get", "metrics"}},
    {"GET", "/metrics/resource", route_id::resource_metrics, {"get", "metrics"}},
    {"GET", "/stats/summary", route_id::stats_summary, {"get", "stats"}},
});

bool segment_matches(const std::string& pattern, const std::string& segment) {
  return pattern.starts_with('{') || pattern == segment;
}

/// So that a scraper of /metrics/slis, which a kubelet has and this port lacks, gets 404 and not 403.
node_permission permission_for_unknown_route(std::string_view method, const strings& segments) {
  node_permission permission{.verb = method == "GET" ? "get" : "create", .subresource = "proxy"};
  for (const std::string_view subresource : {"metrics", "stats"}) {
    if (!segments.empty() && segments.front() == subresource) permission.subresource = subresource;
  }
  return permission;
}

}  // namespace

route_match match_route(std::string_view method, std::string_view path) {
  const auto segments = split(path, "/");
  for (const auto& route : kubelet_routes) {
    const bool takes_method = route.method == any_method || route.method == method;
    if (takes_method && std::ranges::equal(split(route.path, "/"), segments, segment_matches))
      return {route.id, route.permission, route.alternative};
  }
  return {route_id::not_found, permission_for_unknown_route(method, segments)};
}

}  // namespace interlink::kubelet
