#pragma once

#include "agent/nodes.hpp"
#include "common/io/connection.hpp"

namespace interlink::agent {

/// Who the agent is to a daemon.
struct identity {
  std::string kubeconfig;  // empty: the pod's service account
  std::string node_name;
};

/// The bearer token as it is now, since it rotates. It blocks.
result<std::string> read_token(const std::string& kubeconfig);

/// Calls a daemon, and returns the WebSocket of a packet link.
task<result<std::shared_ptr<io::connection>>> dial(link_target target, identity caller);

}  // namespace interlink::agent
