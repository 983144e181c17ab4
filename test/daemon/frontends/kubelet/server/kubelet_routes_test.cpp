#include <catch2/generators/catch_generators.hpp>

#include "common/util/text.hpp"
#include "daemon/frontends/kubelet/server/routes.hpp"
#include "support/property.hpp"

using namespace interlink;
using kubelet::route_id;

TEST_CASE("each route of the kubelet's port needs the permission that it needs on a kubelet") {
  const auto [method, path, id, permission] = GENERATE(table<std::string, std::string, route_id, std::string>({
      {"POST", "/exec/n/p/c", route_id::exec, "create proxy"},
      {"GET", "/attach/n/p/c", route_id::attach, "create proxy"},
      {"GET", "/portForward/n/p", route_id::port_forward, "create proxy"},
      {"GET", "/containerLogs/n/p/c", route_id::container_logs, "get proxy"},
      {"GET", "/healthz", route_id::health, "get proxy"},
      {"GET", "/metrics", route_id::daemon_metrics, "get metrics"},
      {"GET", "/metrics/resource", route_id::resource_metrics, "get metrics"},
      {"GET", "/stats/summary", route_id::stats_summary, "get stats"},
      {"GET", "/pods/", route_id::pod_list, "get proxy"},
      {"GET", "/metrics/cadvisor", route_id::cadvisor_metrics, "get metrics"},
      {"GET", "/metrics/probes", route_id::probe_metrics, "get metrics"},
      {"GET", "/metrics/slis", route_id::not_found, "get metrics"},
      {"POST", "/containerLogs/n/p/c", route_id::not_found, "create proxy"},
      {"POST", "/exec/n/p", route_id::not_found, "create proxy"},
      {"GET", "", route_id::not_found, "get proxy"},
  }));
  const auto match = kubelet::match_route(method, path);
  CHECK(match.id == id);
  CHECK(cat(match.permission.verb, " ", match.permission.subresource) == permission);
}

TEST_CASE("no spelling of a path opens a session with less than create on nodes/proxy") {
  const strings segments{"exec", "attach", "portForward", "metrics", "stats", "..", "", "p"};
  for_all([&] {
    const auto length = *rc::gen::inRange<std::size_t>(0, 6);
    const auto path = "/" + join(*rc::gen::container<strings>(length, rc::gen::elementOf(segments)), "/");
    const auto match = kubelet::match_route("GET", path);
    const bool is_session =
        match.id == route_id::exec || match.id == route_id::attach || match.id == route_id::port_forward;
    const kubelet::node_permission create_proxy{"create", "proxy"};
    RC_ASSERT(is_session == (match.permission == create_proxy));
  });
}
