#pragma once

#include "runner/cluster/client.hpp"
#include "runner/gateway/gateway.hpp"
#include "runner/htcondor/job.hpp"
#include "runner/network/listeners.hpp"

namespace interlink::runner {

/// The network that a pod's containers are on: the machine's, one with only a loopback, or one behind a gateway.
class pod_network {
 public:
  /// `user_namespace` says why this process is in none of the pod's, if it is not. Fails with `fault::conflict` if a
  /// port is taken, which passes, unlike a fault of the machine.
  task<result<>> set_up(const job* self, result<> user_namespace);

  /// Of the pod's network namespace; -1 on the machine's network.
  [[nodiscard]] int descriptor() const { return namespace_->get(); }
  /// Null unless the pod has a network of its own with a way out.
  [[nodiscard]] gateway::gateway* gateway() const { return gateway_.get(); }
  /// What this machine could not give the pod.
  [[nodiscard]] const strings& notices() const { return notices_; }
  /// Null unless the pod is part of the cluster's network.
  [[nodiscard]] cluster::client* cluster() const { return cluster_.get(); }
  /// In the cluster's network, it is right only once that is ready.
  [[nodiscard]] std::string resolv_conf(const plan::pod_plan& plan) const;

  /// Where a probe or a hook finds the pod's listener on that port.
  probe::pod_address address_for_probe(std::uint16_t port);
  /// Whether a caller of that TCP port at the machine's address reaches the same port of the pod.
  [[nodiscard]] bool is_reached_from_outside(std::uint16_t port) const;
  /// For the daemon's probes.
  journal::port_holders holders_of(const std::set<std::uint16_t>& ports);
  /// For when a container may have begun or ceased to listen.
  void refresh_ports() const;

  /// Passes on what the pod wrote before it ended, and ends the gateway's tasks.
  task<> stop() const;

 private:
  result<> make_namespace(const job& self);
  result<> join_cluster(const job& self, const plan::cluster_network& place);
  result<> publish_ports(const std::vector<k8s::port_mapping>& mappings);
  result<> use_machines_network(const job& self);

  std::unique_ptr<io::file> namespace_ = std::make_unique<io::file>();  // the parts below point to it
  std::unique_ptr<gateway::gateway> gateway_;
  std::unique_ptr<cluster::client> cluster_;
  std::vector<io::file> port_claims_;
  std::set<std::uint16_t> published_unchanged_;  // TCP ports that have one number inside and outside
  std::unique_ptr<pod_listeners> listeners_;     // on the machine's network, where others listen too
  k8s::dns_config machines_dns_;
  strings notices_;
};

}  // namespace interlink::runner
