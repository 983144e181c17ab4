#pragma once

#include "common/io/stream.hpp"

/// The two steps of `stream::connect`. An error holds the cause alone.
namespace interlink::io {

/// The IP addresses of a host, the preferred one first.
task<result<strings>> resolve(std::string host, instant deadline);

/// Connects to the first address that answers. As in RFC 8305, a silent one delays the next only for a moment.
/// The connection is closed at `deadline`, unless the caller moves that.
task<result<stream>> connect_to_any(strings addresses, std::uint16_t port, instant deadline, int network = -1);

}  // namespace interlink::io
