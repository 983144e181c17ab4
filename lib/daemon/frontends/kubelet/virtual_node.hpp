#pragma once

#include <memory>

#include "daemon/htcondor/capacity/monitor.hpp"
#include "daemon/htcondor/tools/clients.hpp"
#include "daemon/links/link_server.hpp"

namespace interlink::kubelet {

/// The rest of the daemon, which must outlive the node.
struct daemon_parts {
  const config::settings& config;
  pods::service& pods;
  links::link_server& links;
  capacity::monitor& pool;
  condor::clients& tools;
  std::string instance;
  std::function<std::string()> render_metrics;
};

/// The frontend by which the daemon is a Kubernetes node: its Node and Lease, its pods, and the kubelet's port.
class virtual_node {
 public:
  /// Fails if the credentials cannot be used. The API server need not be up.
  static result<std::unique_ptr<virtual_node>> open(const daemon_parts& parts);
  ~virtual_node();

  /// Fails if the kubelet's port cannot be opened, or the pods' network cannot start.
  result<> start();
  /// Is to be called after each reload.
  void follow_settings();
  void close();
  /// Why this daemon is not the node at present; empty if it is.
  [[nodiscard]] std::string error_message() const;
  /// The body of GET /network; nothing without Network.PodCIDR.
  [[nodiscard]] std::optional<json::object> network_report() const;

 private:
  struct state;
  explicit virtual_node(std::unique_ptr<state> parts);

  std::unique_ptr<state> state_;
};

}  // namespace interlink::kubelet
