#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

#include "cli/commands.hpp"
#include "cli/pod_connection.hpp"
#include "cli/terminal.hpp"
#include "common/link/bridge.hpp"

namespace interlink::cli {
namespace {

/// One argument of the command: a local listener, and the port in the pod that it leads to.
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
  const link::request request{.what = link::request_type::forward, .port = port};
  const auto pod = co_await link::begin(std::move(streams), request);
  auto error_message = pod ? "" : pod.error().message;
  if (pod) error_message = co_await link::bridge(socket, *pod, link::channel::input);
  if (!error_message.empty()) report_failure(error_message);
}

task<> accept_connections(io::task_group* tasks, std::shared_ptr<link::multiplexer> streams, forwarding ports) {
  while (co_await ports.listener.await_readable()) {
    for (;;) {
      io::file peer(accept4(ports.listener.descriptor(), nullptr, nullptr, SOCK_CLOEXEC));
      if (!peer) break;
      tasks->spawn("a connection", forward_connection(streams, io::stream(std::move(peer)), ports.remote));
    }
  }
}

task<error> forward_until_disconnected(io::task_group* tasks, const config::settings* config, forward_options options) {
  std::vector<forwarding> all;
  for (const auto& each : options.ports) {
    auto ports = listen_for(each);
    if (!ports) co_return ports.error();
    all.push_back(std::move(*ports));
  }
  const auto connection = co_await connect_to_pod(tasks, config, options.pod);
  if (!connection) co_return connection.error();
  for (const auto& each : all) {
    print(cat("Forwarding from 127.0.0.1:", each.local, " -> ", each.remote, "\n"));
    tasks->supervise("a listener", std::bind_front(accept_connections, tasks, connection->streams, each));
  }
  while (!connection->streams->has_ended()) co_await io::sleep_for(500ms);
  co_return error{"the daemon has stopped"};
}

}  // namespace

int forward_ports(const config::settings& config, const forward_options& options) {
  io::task_group tasks;
  return report_failure(io::run(forward_until_disconnected(&tasks, &config, options)).message);
}

}  // namespace interlink::cli
