#pragma once

#include <optional>
#include <vector>

#include "common/io/files.hpp"

/// Listening sockets, and the addresses of a socket's ends.
namespace interlink::io {

/// One end of a TCP connection, or a Unix socket. An IPv4-mapped address is given as the IPv4 address that it is.
struct socket_address {
  int family = 0;
  std::string host;   // an IP address as text, or a Unix socket's path
  std::string bytes;  // of an IP address, in network order
  std::uint16_t port = 0;
  std::uint32_t interface = 0;  // of a link-local address

  [[nodiscard]] bool is_unix() const;
  [[nodiscard]] bool is_loopback() const;
  /// 0.0.0.0 or ::.
  [[nodiscard]] bool is_wildcard() const;
  /// HOST:PORT, or the path.
  [[nodiscard]] std::string text() const;
  /// A key for per-client limits: an IPv4 address, or the /64 prefix of an IPv6 one, all of which one host may have.
  [[nodiscard]] std::string source() const;
};

/// `host` is an IP address or "localhost".
std::optional<socket_address> tcp_address(const std::string& host, int port);
std::optional<socket_address> local_address(int socket);
/// Nothing if the connection has been reset.
std::optional<socket_address> peer_address(int socket);

/// Whether closing a TCP socket resets its connection, so that the peer reads an error and not the end of the stream.
void set_abortive_close(int socket, bool is_abortive);

/// The kernel chooses the port if `port` is 0.
result<file> listen_on_tcp(const std::string& host, int port);
/// Only this user may connect. A socket that nothing listens on is replaced.
result<file> listen_on_path(const std::string& path);
/// The listeners that systemd has passed, as sd_listen_fds(3) describes. Children inherit neither them nor the
/// variables that name them.
result<std::vector<file>> take_inherited_listeners();

}  // namespace interlink::io
