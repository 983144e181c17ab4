#include "runner/network/hosts.hpp"

#include <netinet/in.h>
#include <sys/socket.h>
#include <sys/un.h>

namespace interlink::runner {
namespace {

std::string name_of(const k8s::port& port) { return cat(port.number, port.udp ? "/UDP" : "/TCP"); }

/// Two pods that start together would both find the port free. An abstract socket's name is one for all users of a
/// network, and goes with its process.
std::optional<io::file> claim(const k8s::port& port) {
  const auto name = "interlink-htcondor/port/" + name_of(port);
  sockaddr_un address{.sun_family = AF_UNIX};
  name.copy(address.sun_path + 1, name.size());
  io::file held(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0));
  const auto size = static_cast<socklen_t>(offsetof(sockaddr_un, sun_path) + 1 + name.size());
  const bool is_taken = ::bind(held.get(), reinterpret_cast<sockaddr*>(&address), size) != 0 && errno == EADDRINUSE;
  if (is_taken) return std::nullopt;
  return held;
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

std::string hosts_file(const job& self, std::string_view machines_file) {
  const auto& plan = self.plan;
  std::string text = "127.0.0.1\tlocalhost\n::1\tlocalhost ip6-localhost ip6-loopback\n";
  const bool has_address = !plan.private_network && !plan.mesh && !self.address.empty();
  if (!plan.hostname.empty()) {
    const auto names = plan.full_hostname.empty() ? plan.hostname : cat(plan.full_hostname, "\t", plan.hostname);
    text += cat(has_address ? self.address : "127.0.0.1", "\t", names, "\n");
  }
  for (const auto& alias : plan.host_aliases) {
    if (!alias.names.empty()) text += cat(alias.address, "\t", join(alias.names, "\t"), "\n");
  }
  if (!plan.private_network) text += cat("\n# From the execute machine\n", machines_file);
  return text;
}

result<port_claims> claim_ports(const std::vector<k8s::port>& ports) {
  port_claims claims;
  for (const auto& port : ports) {
    const int bind_errno = try_binding(port);
    if (bind_errno == EACCES) {
      claims.notices.push_back(cat("port ", name_of(port), " is the machine's root's to bind; ",
                                   "use a higher one, or htcondor-job.vk.io/network: private"));
      continue;
    }
    auto held = bind_errno == EADDRINUSE ? std::nullopt : claim(port);
    if (!held) return fail(cat("port ", name_of(port), " is taken"));
    claims.held.push_back(std::move(*held));
  }
  return claims;
}

}  // namespace interlink::runner
