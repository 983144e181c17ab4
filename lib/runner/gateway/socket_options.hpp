#pragma once

#include <sys/socket.h>

#include "common/net/address.hpp"

namespace interlink::gateway {

inline bool set_option(int socket, int level, int name, int value) {
  return setsockopt(socket, level, name, &value, sizeof value) == 0;
}

inline bool bind_to(int socket, const net::endpoint& local) {
  return bind(socket, local.data(), static_cast<socklen_t>(local.size())) == 0;
}

/// Returns 0 or errno.
inline int connect_to(int socket, const net::endpoint& remote) {
  return connect(socket, remote.data(), static_cast<socklen_t>(remote.size())) == 0 ? 0 : errno;
}

/// The error that the socket has yet to report, or 0.
inline int take_error(int socket) {
  int error_number = EBADF;
  socklen_t size = sizeof error_number;
  getsockopt(socket, SOL_SOCKET, SO_ERROR, &error_number, &size);
  return error_number;
}

}  // namespace interlink::gateway
