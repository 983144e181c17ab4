#pragma once

#include "runner/cluster/direct_links.hpp"
#include "runner/cluster/interface.hpp"
#include "runner/cluster/name_service.hpp"

namespace interlink::cluster {

/// Joins the pod to the cluster's network: it keeps the packet link up, and carries out what `flow_table` decides.
class client {
 public:
  struct setup {
    net::address pod;
    std::string machine;  // its address
    dns_split names;
    std::function<task<result<std::shared_ptr<io::connection>>>()> dial;
  };

  /// `pod_network` and `way_out` must outlast the client.
  static result<std::unique_ptr<client>> start(setup given, const io::file& pod_network, gateway::gateway& way_out);

  /// Empty once the network works.
  [[nodiscard]] const std::string& why_not_ready() const { return why_not_ready_; }
  [[nodiscard]] const packet_link::pod_settings& settings() const { return settings_; }
  /// For each change of those two.
  [[nodiscard]] subscription on_change(std::function<void()> callback) {
    return changed_.subscribe(std::move(callback));
  }

  /// For the pod's end: waits until what its processes wrote has been acknowledged, and its last packets have left.
  task<> drain(instant deadline);
  /// It must come before the destructor, if that runs on the loop.
  task<> stop() { return tasks_.cancel_and_join(); }

 private:
  client(setup given, interface device, const io::file& pod_network, gateway::gateway& way_out);

  task<> maintain_link();
  void set_not_ready(const std::string& why);
  void take_from_switch(const packet_link::message& next);
  void follow_settings(std::string_view json);
  void follow_route(const packet_link::message& next);
  void deliver(const packet_link::message& next, const net::packet& received);

  task<> read_packets();
  /// Returns whether there may be more.
  bool read_some_packets();
  void take_from_pod(const net::packet& sent, std::uint16_t segment_size);
  void carry_out(const outbound& step, const net::packet& sent, std::uint16_t segment_size);
  void send(packet_link::message next, const net::address& destination) const;

  void watch_expiry();
  task<> expire_flows();

  net::address pod_;
  std::function<task<result<std::shared_ptr<io::connection>>>()> dial_;
  gateway::gateway* gateway_;
  interface interface_;
  flow_table flows_;
  name_service names_;
  direct_links direct_;
  std::shared_ptr<packet_link::link> link_;  // null while there is none
  packet_link::pod_settings settings_;
  std::optional<net::ipv4_range> pool_range_;
  std::string why_not_ready_ = "the daemon has not answered yet";
  callback_list<> changed_;
  bool is_expiring_ = false;  // there is no timer while there is no flow
  io::task_group tasks_;      // of the parts too
};

}  // namespace interlink::cluster
