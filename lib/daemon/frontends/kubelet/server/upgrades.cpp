#include "daemon/frontends/kubelet/server/upgrades.hpp"

#include "daemon/frontends/kubelet/server/port_forward.hpp"
#include "daemon/frontends/kubelet/server/requests.hpp"

namespace interlink::kubelet {
namespace {

constexpr std::string_view subprotocol_header = "sec-websocket-protocol";

bool asks_for_websocket(const http::request& request) { return lowercase(request.header("upgrade")) == "websocket"; }

result<http::reply> switch_to_spdy(const http::request& request, std::string_view protocol) {
  if (lowercase(request.header("upgrade")) != "spdy/3.1")
    return fail("this route needs an upgrade to SPDY/3.1 or WebSocket", fault::malformed);
  if (!std::ranges::contains(split(request.header("x-stream-protocol-version"), ", "), protocol))
    return fail(cat("over SPDY this route speaks only ", protocol), fault::forbidden);
  http::reply switching{.status = 101};
  switching.upgrade_headers = {{"Upgrade", "SPDY/3.1"}, {"X-Stream-Protocol-Version", std::string(protocol)}};
  return switching;
}

}  // namespace

result<http::reply> upgrade_for_command(const http::request& request, io::task_group& tasks,
                                        links::command_streams announced, const links::session_opener& open_session) {
  if (!asks_for_websocket(request)) {
    auto switching = switch_to_spdy(request, links::command_protocol);
    if (switching) switching->take_over = std::bind_front(links::serve_command, &tasks, announced, open_session);
    return switching;
  }
  const auto spoken = links::channels::negotiate(request.header(subprotocol_header), links::channels::for_commands);
  if (!spoken) return std::unexpected(spoken.error());
  auto switching = links::switch_to_websocket(request, spoken->name);
  switching.take_over = std::bind_front(links::serve_websocket_command, &tasks, *spoken, announced, open_session);
  return switching;
}

result<http::reply> upgrade_for_forward(const http::request& request, io::task_group& tasks,
                                        const std::shared_ptr<links::pod_session>& session) {
  if (!asks_for_websocket(request)) {
    auto switching = switch_to_spdy(request, links::forward_protocol);
    if (switching) switching->take_over = std::bind_front(links::serve_port_forward, &tasks, session);
    return switching;
  }
  const auto offered = request.header(subprotocol_header);
  if (std::ranges::contains(split(offered, ", "), links::tunneled_forward_protocol)) {
    const auto serve = [&tasks, session](std::shared_ptr<io::connection> tunnel) {
      return links::serve_port_forward(&tasks, session, std::move(tunnel), "");
    };
    return links::accept_websocket(request, links::tunneled_forward_protocol, serve);
  }

  const auto spoken = links::channels::negotiate(offered, links::channels::for_forwards);
  if (!spoken) return std::unexpected(spoken.error());
  const auto ports = read_forward_ports(request.query);
  if (!ports) return std::unexpected(ports.error());
  auto switching = links::switch_to_websocket(request, spoken->name);
  switching.take_over = std::bind_front(links::serve_websocket_forward, &tasks, *spoken, *ports, session);
  return switching;
}

}  // namespace interlink::kubelet
