#pragma once

#include "base/result.hpp"

namespace interlink::runner {

/// Moves this process, and so the containers that it starts and its probes, to a network with only a loopback.
result<> enter_private_network();

}  // namespace interlink::runner
