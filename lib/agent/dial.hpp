#pragma once

#include "agent/nodes.hpp"
#include "common/io/connection.hpp"
#include "daemon/k8s_client/access.hpp"

namespace interlink::agent {

/// Who the agent is to a daemon.
struct identity {
  std::string kubeconfig;  // empty: the pod's service account
  std::string node_name;
};

/// Fails unless it has a bearer token, or a plugin that may give one. It blocks.
result<k8s_client::access> read_agent_access(const std::string& kubeconfig);

/// Calls a daemon, and returns the WebSocket of a packet link.
task<result<std::shared_ptr<io::connection>>> dial(link_target target, identity caller);

}  // namespace interlink::agent
