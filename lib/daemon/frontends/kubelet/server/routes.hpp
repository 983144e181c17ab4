#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

/// The routes of the kubelet's port, and the permission that each needs. No IO.
namespace interlink::kubelet {

enum class route_id : std::uint8_t {
  not_found,
  exec,
  attach,
  port_forward,
  container_logs,
  pod_list,
  resource_metrics,
  cadvisor_metrics,
  probe_metrics,
  stats_summary,
  daemon_metrics,
  health,
};

/// What RBAC must allow the caller to do with this Node, such as `get` on `nodes/metrics`.
struct node_permission {
  std::string_view verb;
  std::string_view subresource;

  bool operator==(const node_permission&) const = default;
};

/// The route of a request, and the permission that its caller needs.
struct route_match {
  route_id id = route_id::not_found;
  node_permission permission;
  std::optional<node_permission> alternative;  // a narrower one that does too
};

/// A request that matches no route needs a permission too: as on a kubelet, only an authorized caller gets a 404.
route_match match_route(std::string_view method, std::string_view path);

}  // namespace interlink::kubelet
