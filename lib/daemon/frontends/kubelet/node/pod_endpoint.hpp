#pragma once

#include "daemon/k8s_client/endpoint.hpp"

namespace interlink::kubelet {

/// Whether the path is that of a Secret, a ConfigMap or a ServiceAccount's token.
bool is_pod_dependency(std::string_view path);

/// The API server for work on pods: it asks for Secrets, ConfigMaps and tokens as the node, and for all else as the
/// account. The server's authorizer learns of a binding a moment after the daemon may, so a refusal of the node is
/// tried again a few times before it counts.
class pod_endpoint final : public k8s_client::endpoint {
 public:
  pod_endpoint(k8s_client::endpoint& account, k8s_client::endpoint& node) : account_(&account), node_(&node) {}

  std::unique_ptr<k8s_client::transport> make_transport() override;
  /// A missing certificate is no outage, so pods get their events and statuses about it.
  [[nodiscard]] bool is_failing() const override { return account_->is_failing(); }
  [[nodiscard]] const k8s_client::access& present_access() const override { return account_->present_access(); }

 private:
  k8s_client::endpoint* account_;
  k8s_client::endpoint* node_;
};

}  // namespace interlink::kubelet
