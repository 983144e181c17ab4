#pragma once

#include "common/link/multiplexer.hpp"

namespace interlink::link {

/// Passes bytes between a TCP connection and a stream until both directions have ended, each of which may end first.
/// If either is cut, the other is too: the socket by a reset, and the stream by closing without `channel::end`.
/// What the socket gives goes out on `outgoing`. Returns the error message that the stream's outcome names, if one
/// comes.
task<std::string> bridge(io::stream socket, stream_ptr peer, channel outgoing);

}  // namespace interlink::link
