#pragma once

#include "common/http_client/url.hpp"
#include "common/util/json.hpp"
#include "daemon/tls/certificates.hpp"

/// The client of Kubernetes' API server.
namespace interlink::k8s_client {

/// A kubeconfig's `exec`: a program that prints a credential.
struct exec_plugin {
  strings arguments;
  strings environment;  // NAME=VALUE, with KUBERNETES_EXEC_INFO
  std::string api_version;
  std::string install_hint;
  bool operator==(const exec_plugin&) const = default;
};

/// A ServiceAccount.
struct account_name {
  std::string namespace_name;
  std::string name;
  bool operator==(const account_name&) const = default;
};

/// Where the API server is, and how each side proves itself.
struct access {
  http_client::url server;  // its target is a prefix for every path
  std::string server_name;  // what its certificate must name
  std::string authorities;
  bool verifies = true;
  tls::identity own;
  std::string token;
  std::optional<exec_plugin> plugin;            // only if the file has neither a token nor a certificate
  std::optional<account_name> renewed_account;  // whose token it is, in a kubeconfig that renews itself
  bool operator==(const access&) const = default;
};

/// Reads the current context of a kubeconfig and the files that it names; with no path, the pod's own service account.
/// It runs no plugin. Any other kind of credential is refused by name. No message repeats a secret. It blocks.
result<access> read_access(const std::string& kubeconfig);

/// A whole kubeconfig with the server and the token, which `read_access` gives back with `account` as the one to renew.
std::string renewing_kubeconfig(const access& source, const account_name& account);

}  // namespace interlink::k8s_client
