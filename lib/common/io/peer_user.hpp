#pragma once

#include "common/io/sockets.hpp"

/// Which user of this machine is at the other end of a connection.
namespace interlink::io {

/// The uid of an accepted socket's peer, or nothing if the peer is outside this network namespace.
/// Fails if the peer is local, or may be, and the kernel does not name its user.
result<std::optional<std::uint32_t>> peer_user(int socket);

/// The owner of the TCP socket that is connected from `from` to `to`, by the tables in /proc/net. Those are slow to
/// read, and serve where the kernel lacks sock_diag.
std::optional<std::uint32_t> owner_in_socket_tables(const socket_address& from, const socket_address& to);

}  // namespace interlink::io
