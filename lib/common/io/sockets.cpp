#include "common/io/sockets.hpp"

#include <fcntl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include <boost/asio/ip/tcp.hpp>
#include <cstring>

#include "common/io/system.hpp"

namespace interlink::io {
namespace {

namespace ip = boost::asio::ip;

constexpr int first_inherited_descriptor = 3;
constexpr std::size_t ipv6_prefix_bytes = 8;

std::optional<ip::tcp::endpoint> parse_endpoint(const std::string& host, int port) {
  boost::system::error_code failure;
  const auto address = ip::make_address(host == "localhost" ? "127.0.0.1" : host, failure);
  if (failure) return std::nullopt;
  return ip::tcp::endpoint(address, static_cast<std::uint16_t>(port));
}

socket_address address_from(const ip::tcp::endpoint& endpoint) {
  auto address = endpoint.address();
  if (address.is_v6() && address.to_v6().is_v4_mapped()) address = ip::make_address_v4(ip::v4_mapped, address.to_v6());
  const auto as_string = [](const auto& bytes) { return std::string(bytes.begin(), bytes.end()); };
  if (address.is_v4()) return {AF_INET, address.to_string(), as_string(address.to_v4().to_bytes()), endpoint.port()};
  const auto bytes = address.to_v6().to_bytes();
  return {AF_INET6, ip::address_v6(bytes).to_string(), as_string(bytes), endpoint.port(),
          static_cast<std::uint32_t>(address.to_v6().scope_id())};
}

/// `query` is getsockname or getpeername.
std::optional<socket_address> query_address(int socket, int (*query)(int, sockaddr*, socklen_t*)) {
  sockaddr_storage raw{};
  socklen_t size = sizeof raw;
  if (query(socket, reinterpret_cast<sockaddr*>(&raw), &size) != 0) return std::nullopt;
  if (raw.ss_family == AF_UNIX)
    return socket_address{.family = AF_UNIX, .host = std::data(reinterpret_cast<const sockaddr_un*>(&raw)->sun_path)};
  if (raw.ss_family != AF_INET && raw.ss_family != AF_INET6) return std::nullopt;
  ip::tcp::endpoint endpoint;
  std::memcpy(endpoint.data(), &raw, size);
  return address_from(endpoint);
}

result<file> bind_and_listen(const sockaddr* address, socklen_t size, const std::string& name) {
  file listener(socket(address->sa_family, SOCK_STREAM | SOCK_CLOEXEC, 0));
  if (!listener) return system_failure("listen on", name);
  const int yes = 1;
  setsockopt(listener.get(), SOL_SOCKET, SO_REUSEADDR, &yes, sizeof yes);
  if (::bind(listener.get(), address, size) != 0 || listen(listener.get(), SOMAXCONN) != 0)
    return system_failure("listen on", name);
  return listener;
}

bool is_stale_socket(const sockaddr_un& address) {
  struct stat status{};
  if (lstat(std::data(address.sun_path), &status) != 0 || !S_ISSOCK(status.st_mode)) return false;
  const file probe(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  const bool connects = ::connect(probe.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) == 0;
  return !connects && errno == ECONNREFUSED;
}

int socket_option(int socket, int name) {
  int value = 0;
  socklen_t size = sizeof value;
  getsockopt(socket, SOL_SOCKET, name, &value, &size);
  return value;
}

}  // namespace

bool socket_address::is_unix() const { return family == AF_UNIX; }

bool socket_address::is_loopback() const { return !is_unix() && (host == "::1" || host.starts_with("127.")); }

bool socket_address::is_wildcard() const { return host == "0.0.0.0" || host == "::"; }

std::string socket_address::text() const {
  if (is_unix()) return host;
  return family == AF_INET6 ? cat("[", host, "]:", port) : cat(host, ":", port);
}

std::string socket_address::source() const { return bytes.substr(0, ipv6_prefix_bytes); }

std::optional<socket_address> tcp_address(const std::string& host, int port) {
  return parse_endpoint(host, port).transform(address_from);
}

std::optional<socket_address> local_address(int socket) { return query_address(socket, getsockname); }

std::optional<socket_address> peer_address(int socket) { return query_address(socket, getpeername); }

void set_abortive_close(int socket, bool is_abortive) {
  const linger option{.l_onoff = is_abortive ? 1 : 0, .l_linger = 0};
  setsockopt(socket, SOL_SOCKET, SO_LINGER, &option, sizeof option);
}

result<file> listen_on_tcp(const std::string& host, int port) {
  const auto endpoint = parse_endpoint(host, port);
  if (!endpoint) return fail(cat("cannot listen on ", quote(host), ": it is not an IP address"));
  return bind_and_listen(endpoint->data(), static_cast<socklen_t>(endpoint->size()), cat(host, ":", port));
}

result<file> listen_on_path(const std::string& path) {
  sockaddr_un address{.sun_family = AF_UNIX};
  if (path.size() >= sizeof address.sun_path)
    return fail(cat("cannot listen on ", path, ": the path is too long for a socket"));
  path.copy(std::data(address.sun_path), path.size());
  if (is_stale_socket(address)) unlink(path.c_str());
  const auto mask = umask(0177);
  auto listener = bind_and_listen(reinterpret_cast<const sockaddr*>(&address), sizeof address, path);
  umask(mask);
  return listener;
}

result<std::vector<file>> take_inherited_listeners() {
  const bool are_ours = to_number<int>(variable("LISTEN_PID")) == getpid();
  const auto count = to_number<std::uint16_t>(variable("LISTEN_FDS"));
  for (const auto* name : {"LISTEN_PID", "LISTEN_FDS", "LISTEN_FDNAMES"}) unsetenv(name);
  std::vector<file> listeners;
  if (!are_ours) return listeners;
  if (!count) return fail("LISTEN_FDS is not a number of descriptors");

  for (int number = first_inherited_descriptor; number < first_inherited_descriptor + *count; ++number) {
    const bool listens = socket_option(number, SO_TYPE) == SOCK_STREAM && socket_option(number, SO_ACCEPTCONN) != 0;
    if (!listens || !local_address(number)) {
      return fail(cat("descriptor ", number, " of LISTEN_FDS is no listening TCP or Unix socket; ",
                      "a socket unit needs ListenStream and Accept=no"));
    }
    fcntl(number, F_SETFD, FD_CLOEXEC);
    listeners.emplace_back(number);
  }
  return listeners;
}

}  // namespace interlink::io
