#include "runner/network/forward.hpp"

#include "common/link/bridge.hpp"
#include "runner/network/listeners.hpp"

namespace interlink::runner {
namespace {

constexpr duration forward_connect_timeout = 10s;

std::vector<listener> listeners_on(std::uint16_t port) {
  auto all = current_listeners();
  std::erase_if(all, [port](const listener& each) { return each.port != port; });
  return all;
}

task<result<io::stream>> connect_to_loopback(std::uint16_t port, int network) {
  auto socket = co_await io::stream::connect("127.0.0.1", port, steady_now() + forward_connect_timeout, network);
  if (!socket) {
    const auto other = co_await io::stream::connect("::1", port, steady_now() + forward_connect_timeout, network);
    if (other) socket = other;
  }
  if (!socket) co_return fail(cat("cannot connect to the pod's port ", port, ": ", socket.error().message));
  socket->close_at(instant::max());
  co_return socket;
}

/// On the machine's network, the port may be the machine's own or another job's.
task<result<io::stream>> connect_to_own_listener(std::uint16_t port) {
  const auto refused = fail(cat("no process of the pod listens on port ", port));
  const auto listeners = listeners_on(port);
  if (pod_listeners().holder_of(port, listeners) != port_holder::pod) co_return refused;
  auto socket = co_await connect_to_loopback(port, -1);
  if (socket && listeners_on(port) != listeners) co_return refused;
  co_return socket;
}

}  // namespace

task<link::outcome> run_forward(std::uint16_t port, int network, link::stream_ptr peer) {
  auto connecting = network >= 0 ? connect_to_loopback(port, network) : connect_to_own_listener(port);
  const auto socket = co_await std::move(connecting);
  if (!socket) co_return link::outcome{.error_message = socket.error().message};
  co_await link::bridge(*socket, peer, link::channel::output);
  co_return link::outcome{};
}

}  // namespace interlink::runner
