#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

#include "cli/commands.hpp"
#include "cli/pod_call.hpp"
#include "cli/terminal.hpp"
#include "common/link/bridge.hpp"

namespace interlink::cli {
namespace {

struct forwarding {
  io::stream listener;
  std::uint16_t local = 0;
  std::uint16_t remote = 0;
};

result<forwarding> listen_for(std::string_view ports) {
  const auto colon = ports.find(':');
  const auto remote = to_number<std::uint16_t>(ports.substr(colon + 1));
  const auto local = colon == 0 ? 0 : to_number<std::uint16_t>(ports.substr(0, colon));
  if (!local || remote.value_or(0) == 0) return fail(quote(ports) + " is not PORT, LOCAL:PORT or :PORT");

  io::file listener(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
  const int yes = 1;
  setsockopt(listener.get(), SOL_SOCKET, SO_REUSEADDR, &yes, sizeof yes);
  setsockopt(listener.get(), IPPROTO_TCP, TCP_NODELAY, &yes, sizeof yes);
  sockaddr_in address{.sin_family = AF_INET, .sin_port = htons(*local), .sin_addr = {htonl(INADDR_LOOPBACK)}};
  auto* const generic = reinterpret_cast<sockaddr*>(&address);
  socklen_t size = sizeof address;
  const bool listens = ::bind(listener.get(), generic, size) == 0 && listen(listener.get(), SOMAXCONN) == 0;
  if (!listens || getsockname(listener.get(), generic, &size) != 0)
    return io::system_failure("listen on", cat("127.0.0.1:", *local));
  return forwarding{io::stream(std::move(listener)), ntohs(address.sin_port), *remote};
}

task<> forward_connection(std::shared_ptr<link::multiplexer> streams, io::stream socket, std::uint16_t port) {
  const link::request asked{.what = link::request_type::forward, .port = port};
  const auto pod = co_await link::begin(std::move(streams), asked);
  auto error_message = pod ? "" : pod.error().message;
  if (pod) error_message = co_await link::bridge(socket, *pod, link::channel::input);
  if (!error_message.empty()) complain(error_message);
}

task<> accept_connections(std::shared_ptr<link::multiplexer> streams, forwarding ports) {
  while (co_await ports.listener.await_readable()) {
    for (;;) {
      io::file peer(accept4(ports.listener.descriptor(), nullptr, nullptr, SOCK_CLOEXEC));
      if (!peer) break;
      io::spawn(forward_connection(streams, io::stream(std::move(peer)), ports.remote));
    }
  }
}

task<error> forward_until_cut_off(const config::settings* config, forward_options options) {
  std::vector<forwarding> all;
  for (const auto& each : options.ports) {
    auto ports = listen_for(each);
    if (!ports) co_return ports.error();
    all.push_back(std::move(*ports));
  }
  const auto call = co_await call_pod(config, options.pod);
  if (!call) co_return call.error();
  for (const auto& each : all) {
    print(cat("Forwarding from 127.0.0.1:", each.local, " -> ", each.remote, "\n"));
    io::spawn(accept_connections(call->streams, each));
  }
  while (!call->streams->has_ended()) co_await io::sleep_for(500ms);
  co_return error{"the daemon has stopped"};
}

}  // namespace

int forward_ports(const config::settings& config, const forward_options& options) {
  return complain(io::run(forward_until_cut_off(&config, options)).message);
}

}  // namespace interlink::cli
