#pragma once

#include "common/link/messages.hpp"

namespace interlink::runner {

/// Joins `peer` to the pod's own listener on that port of the loopback. `network` is the pod's, if it has one.
task<link::outcome> run_forward(std::uint16_t port, int network, link::stream_ptr peer);

}  // namespace interlink::runner
