#pragma once

#include <set>

#include "runner/cluster/dns.hpp"
#include "runner/cluster/flow_table.hpp"
#include "runner/gateway/gateway.hpp"

namespace interlink::cluster {

/// Takes those of the pod's packets to the cluster's DNS that the machine's resolver is to answer.
///
/// A TCP connection may carry queries of both kinds, so it always ends here.
class name_service {
 public:
  name_service(dns_split names, gateway::gateway& way_out, const io::file& pod_network, io::task_group& tasks)
      : names_(std::move(names)), gateway_(&way_out), pod_network_(&pod_network), tasks_(&tasks) {}

  void follow(const packet_link::pod_settings& settings, std::vector<net::ipv4_range> ranges);
  /// Returns whether it has taken the packet.
  bool intercept(const net::packet& sent, const flow_table& flows);

 private:
  task<std::expected<io::stream, int>> accept_connection();
  task<std::string> resolve(std::string query);
  task<std::string> ask_cluster(std::string query);
  task<std::string> ask_machine(std::string query);

  dns_split names_;
  gateway::gateway* gateway_;
  const io::file* pod_network_;
  io::task_group* tasks_;
  std::optional<net::endpoint> cluster_dns_;  // none also while the pod's policy forbids it
  std::vector<net::ipv4_range> ranges_;
  std::set<std::uint16_t> own_ports_;  // of `ask_cluster`'s sockets, whose packets look like the pod's
};

}  // namespace interlink::cluster
