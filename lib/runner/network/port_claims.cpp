#include "runner/network/port_claims.hpp"

#include <netinet/in.h>
#include <sys/socket.h>
#include <sys/un.h>

namespace interlink::runner {
namespace {

std::string name_of(const k8s::port& port) { return cat(port.number, port.udp ? "/UDP" : "/TCP"); }

std::unexpected<error> port_is_taken(const k8s::port& port) {
  return fail(cat("port ", name_of(port), " is taken"), fault::conflict);
}

/// 0, or why a server could not bind the port on all addresses.
int try_binding(const k8s::port& port) {
  const io::file trial(socket(AF_INET, (port.udp ? SOCK_DGRAM : SOCK_STREAM) | SOCK_CLOEXEC, 0));
  // Connections that are closing are in no server's way.
  const int reuse = port.udp ? 0 : 1;
  setsockopt(trial.get(), SOL_SOCKET, SO_REUSEADDR, &reuse, sizeof reuse);
  const sockaddr_in address{.sin_family = AF_INET, .sin_port = htons(port.number)};
  return ::bind(trial.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) == 0 ? 0 : errno;
}

}  // namespace

/// Two pods that start together would both find the port free. An abstract socket's name is one for all users of a
/// network, and goes with its process.
result<io::file> claim_port(const k8s::port& port, std::string_view host_ip) {
  const auto name = cat("interlink-htcondor/port/", name_of(port), host_ip.empty() ? "" : "/", host_ip);
  sockaddr_un address{.sun_family = AF_UNIX};
  const auto length = name.copy(address.sun_path + 1, sizeof address.sun_path - 1);
  io::file held(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0));
  const auto size = static_cast<socklen_t>(offsetof(sockaddr_un, sun_path) + 1 + length);
  const bool is_taken = ::bind(held.get(), reinterpret_cast<sockaddr*>(&address), size) != 0 && errno == EADDRINUSE;
  if (is_taken) return port_is_taken(port);
  return held;
}

result<port_claims> claim_ports(const std::vector<k8s::port>& ports) {
  port_claims claims;
  for (const auto& port : ports) {
    const int bind_errno = try_binding(port);
    if (bind_errno == EACCES) {
      claims.notices.push_back(cat("port ", name_of(port), " is the machine's root's to bind; ",
                                   "use a higher one, or a network of the pod's own"));
      continue;
    }
    if (bind_errno == EADDRINUSE) return port_is_taken(port);
    auto held = claim_port(port, "");
    if (!held) return std::unexpected(held.error());
    claims.held.push_back(std::move(*held));
  }
  return claims;
}

}  // namespace interlink::runner
