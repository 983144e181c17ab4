#pragma once

#include "common/packet_link/link.hpp"
#include "daemon/links/link_server.hpp"
#include "daemon/network/introductions.hpp"
#include "daemon/network/pod_settings.hpp"
#include "daemon/network/switch_metrics.hpp"

namespace interlink::network {

/// Asks the cluster whether the request's token may attach as an agent. Gives the node that the token is bound to, if
/// any, or else the reply that refuses it, which has the status 503 if the cluster could not tell.
using agent_authorizer = std::function<task<std::expected<std::string, http::reply>>(const http::request*)>;

/// Serves the packet links of runners and agents on the link's port, and carries out what `packet_switch` decides.
class switch_server {
 public:
  /// `configured_dns` is Network.ClusterDNS, or 0.
  switch_server(cluster_index& cluster, pods::service& pods, links::link_server& links, agent_authorizer authorize,
                std::uint32_t configured_dns);
  switch_server(const switch_server&) = delete;
  switch_server& operator=(const switch_server&) = delete;
  /// Ends all calls of the link's port, since some of them use this. To be destroyed outside the loop.
  ~switch_server();

  void start();
  /// These two are sorted.
  [[nodiscard]] strings nodes_with_agent() const;
  [[nodiscard]] strings nodes_without_agent() const;

 private:
  using link_ptr = std::shared_ptr<packet_link::link>;

  struct runner_port {
    link_ptr link;
    links::runner_identity runner;
    introduction_allowance introductions;
    std::optional<packet_link::pod_settings> sent_settings;  // without the ranges
    std::shared_ptr<const strings> sent_ranges;
  };
  struct agent_port {
    link_ptr link;
    http::request credential;  // what it takes to authorize the agent again
  };

  // Who may attach, and for how long, in switch_server.cpp.
  task<http::reply> handle_handshake(http::request* request);
  http::reply accept_runner(http::request& request);
  task<std::optional<http::reply>> find_objection(std::string node, const http::request* credential);
  [[nodiscard]] link_ptr make_link(std::shared_ptr<io::connection> peer) const;
  task<> serve_runner(links::runner_identity runner, std::shared_ptr<io::connection> peer);
  task<> serve_agent(std::string node, http::request credential, std::shared_ptr<io::connection> peer);
  void note_change_of_links();
  task<> end_outdated_runners();
  task<> end_revoked_agents();

  // What goes over the links, in switch_traffic.cpp.
  void take_from_runner(std::uint32_t address, const packet_link::message& next);
  void take_from_agent(const std::string& node, const packet_link::message& next);
  void take_opening(const attached_pod& sender, const packet_link::message& next);
  void take_introduction(std::uint32_t sender, std::string_view payload);
  void deliver(const forwarding& decided, const net::packet& packet, std::uint16_t segment_size, bool is_from_agent);
  task<> keep_settings_current();
  void send_settings(std::uint32_t address, const common_settings& common);

  cluster_index* cluster_;
  pods::service* pods_;
  links::link_server* links_;
  agent_authorizer authorize_;
  std::uint32_t configured_dns_;
  packet_switch switch_;
  switch_metrics metrics_;
  std::unordered_map<std::uint32_t, runner_port> runners_;  // by address, the same as those of `switch_`
  std::unordered_map<std::string, agent_port> agents_;      // by node
  io::auto_reset_event settings_may_differ_;
  std::vector<subscription> subscriptions_;
  io::task_group tasks_;
};

}  // namespace interlink::network
