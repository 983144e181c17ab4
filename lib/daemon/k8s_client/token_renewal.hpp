#pragma once

#include "daemon/k8s_client/client.hpp"

/// The token in a kubeconfig that `join` has written, which the daemon replaces as it ages.
namespace interlink::k8s_client {

/// A ServiceAccount's token that is bound to no pod.
struct account_token {
  std::string token;
  duration life{};  // as the cluster has granted it
};

task<result<account_token>> request_account_token(client* api, account_name account);
/// Puts a new token into the file. Returns the time until that is due again.
task<result<duration>> renew_kubeconfig(client* api, std::string path);
/// Does so at once, and then for ever.
task<> renew_kubeconfig_periodically(endpoint* server, std::string path);

}  // namespace interlink::k8s_client
