#pragma once

#include <cstddef>

#include "common/util/time.hpp"

namespace interlink::gateway {

/// The bounds on one pod's tables. Their entries and the sockets' buffers count against the job's memory.
struct limits {
  /// Those that the pod has opened or is opening. A further one is refused.
  std::size_t outgoing_connections = 4096;
  /// Counted apart, so that callers cannot keep the pod from calling out. Further ones wait in the listener's backlog.
  std::size_t incoming_connections = 4096;
  /// Of UDP and ping, for each direction. A further one replaces the one that would expire first.
  std::size_t datagram_flows = 1024;
  /// As Linux's connection tracking has it for a UDP stream.
  duration flow_timeout = 120s;
  /// Each look-up has a port of its own, and would otherwise push the lasting flows out.
  duration dns_flow_timeout = 10s;
};

/// Raises this process's limit on open files to what `wanted` needs, and scales `wanted` down if that is not allowed.
limits fit_to_open_file_limit(limits wanted);

}  // namespace interlink::gateway
