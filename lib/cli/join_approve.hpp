#pragma once

#include "daemon/k8s_client/client.hpp"

namespace interlink::cli {

/// Which requests `approve` approves, and for how long it looks.
struct approval {
  std::string node;
  k8s_client::account_name account;
  instant deadline;
};

/// Null if there is no such Node. It fails for a real machine, whose identity no daemon must get.
task<result<json::value>> get_virtual_node(k8s_client::client* api, std::string name);

/// Approves the account's requests for the client certificate of the node, and no others, until the daemon has shown
/// on its Node that it has one that works. Returns when that ends.
task<result<timestamp>> approve_until_certified(k8s_client::client* api, approval wanted);

}  // namespace interlink::cli
