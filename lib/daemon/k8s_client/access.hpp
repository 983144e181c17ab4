#pragma once

#include "common/http_client/url.hpp"
#include "daemon/tls/certificates.hpp"

/// The client of Kubernetes' API server.
namespace interlink::k8s_client {

/// Where the API server is, and how each side proves itself.
struct access {
  http_client::url server;  // its target is a prefix for every path
  std::string server_name;  // what its certificate must name
  std::string authorities;
  bool verifies = true;
  tls::identity own;
  std::string token;
  bool operator==(const access&) const = default;
};

/// Reads the current context of a kubeconfig and the files that it names; with no path, the pod's own service account.
/// Any other kind of credential is refused by name. No message repeats a secret. It blocks.
result<access> read_access(const std::string& kubeconfig);

}  // namespace interlink::k8s_client
