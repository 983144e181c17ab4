#pragma once

#include "link/messages.hpp"

namespace interlink::runner {

/// The inodes of the sockets that listen on `port`, from the text of /proc/net/tcp or tcp6.
strings listeners_on(std::uint16_t port, std::string_view table);

/// Joins `peer` to the pod's own listener on that port of the loopback. `network` is the pod's, if it has one.
task<link::outcome> run_forward(std::uint16_t port, int network, link::stream_ptr peer);

}  // namespace interlink::runner
