#pragma once

#include "common/io/stream.hpp"
#include "common/probe/gate.hpp"

namespace interlink::probe {

/// Calls grpc.health.v1.Health/Check in plain text. Only SERVING succeeds. The socket's closing is the deadline.
task<outcome> check_health(io::stream socket, std::string authority, std::string service);

}  // namespace interlink::probe
