#pragma once

#include "daemon/config/settings.hpp"
#include "daemon/k8s_client/client.hpp"

namespace interlink::cli {

/// What `join` takes from its flags.
struct join_request {
  std::string namespace_name;
  strings former_nodes;
  duration signing_timeout{};
};

/// Makes the account and its rights, and writes the daemon's kubeconfig and certificate as the daemon's user.
/// `server` has the administrator's credential.
task<result<>> join_node(k8s_client::endpoint* server, const config::settings* config, join_request request);

}  // namespace interlink::cli
