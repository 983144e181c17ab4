#pragma once

#include "daemon/network/addresses.hpp"
#include "daemon/network/switch_server.hpp"

namespace interlink::network {

/// The cluster's network, as the daemon's node uses it. It exists only with Network.PodCIDR.
class pod_network {
 public:
  pod_network(const config::settings& config, k8s_client::endpoint& server, pods::service& pods,
              links::link_server& links, agent_authorizer authorize);

  /// The pod service and the link server must have started.
  result<> start();

  /// The value of `pool_annotation`, from which agents learn where to call.
  [[nodiscard]] const std::string& announcement() const { return announcement_; }
  /// The body of GET /network.
  [[nodiscard]] json::object report() const;

  /// Gives a planned pod its address, if it is to have one; the reservation must be kept until the pod has a record.
  /// `fault::unavailable` means that the pod is to wait, and `fault::forbidden` that it would escape a NetworkPolicy.
  result<address_reservation> admit(const field& pod, jobs::pod_spec& spec, plan::pod_plan& plan);
  /// Notified once for a pod on its machine's network that a NetworkPolicy has come to isolate since its admission.
  callback_list<const std::string& /*uid*/, const std::string& /*message*/> on_unenforced_policy;

 private:
  [[nodiscard]] std::string cursor_path() const;
  [[nodiscard]] const jobs::pod_spec* find_unsettled(const std::string& uid) const;
  result<> restore_addresses();
  task<> save_cursor();
  task<> review_pods();
  void report_unenforced_policies();

  const config::settings* config_;
  k8s_client::endpoint* server_;
  pods::service* pods_;
  links::link_server* links_;
  cluster_index cluster_;
  address_allocator addresses_;
  switch_server switch_;
  std::string announcement_;
  std::unordered_set<std::string> unenforced_;  // the UIDs that have been reported
  io::auto_reset_event cursor_moved_;
  io::task_group tasks_;
};

}  // namespace interlink::network
