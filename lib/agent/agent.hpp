#pragma once

#include <string>

namespace interlink::agent {

struct options {
  std::string kubeconfig;  // empty: the pod's service account
  std::string node_name;   // empty: the variable NODE_NAME
  std::string pool_node;   // empty: every pool of the cluster
};

/// The command `network-agent`. Runs until SIGTERM or SIGINT, and returns the exit code.
int run(options chosen);

}  // namespace interlink::agent
