#pragma once

#include "common/k8s/pod_types.hpp"
#include "common/util/callback_list.hpp"
#include "runner/gateway/datagram_nat.hpp"
#include "runner/gateway/published_ports.hpp"

namespace interlink::gateway {

/// The pod's router: it passes the pod's traffic on through ordinary sockets of the job, and callers to the pod.
class gateway {
 public:
  /// Gives the pod's namespace its eth0, and starts to serve it.
  static result<std::unique_ptr<gateway>> start(const io::file& pod_network, address_plan addresses,
                                                limits bounds = {});

  /// Fails with `fault::forbidden` for a port that only the machine's root may bind, and with `fault::conflict` if it
  /// is taken or the machine lacks the address.
  result<> publish(const k8s::port_mapping& mapping);
  [[nodiscard]] const address_plan& addresses() const { return link_.addresses(); }
  /// Whether the pod has a TCP listener that gets what comes to `destination`.
  [[nodiscard]] bool has_listener(const net::endpoint& destination) const {
    return link_.has_socket(net::protocol::tcp, destination);
  }
  /// See `published_ports`.
  void refresh_ports() { ports_.refresh(); }
  [[nodiscard]] bool is_port_open(std::uint16_t on_machine) const { return ports_.is_open(on_machine); }
  [[nodiscard]] subscription on_ports_changed(std::function<void()> callback) {
    return ports_changed_.subscribe(std::move(callback));
  }
  /// For each connection that the bound refuses. The argument is that bound.
  [[nodiscard]] subscription on_connection_limit(std::function<void(std::size_t)> callback) {
    return limit_reached_.subscribe(std::move(callback));
  }

  /// The namespace at the other end of the pod's eth0.
  [[nodiscard]] const io::file& network() const { return link_.gateway_network(); }
  void follow_cluster(cluster_rules rules) { link_.follow_cluster(std::move(rules)); }
  /// Takes a packet that the pod has sent to the cluster, and that its policy allows. Its flow goes to `remote`.
  void forward(const net::packet& sent, const net::endpoint& remote);
  /// The same for a TCP segment, whose connection ends at what `chosen` makes.
  void forward(const net::packet& sent, dialler chosen);
  [[nodiscard]] bool has_unacknowledged_output() const { return link_.has_unacknowledged_output(); }

  /// For the pod's end: waits until what its processes wrote before they exited has left the pod's namespace.
  task<> drain(instant deadline);
  /// Resets the connections that the pod has not ended. It must come before the destructor, if that runs on the loop.
  task<> stop() { return tasks_.cancel_and_join(); }

 private:
  gateway(pod_link link, const limits& bounds);
  task<> read_packets(io::stream capture);
  /// Returns false if there was none.
  bool read_packet(const io::stream& capture);

  pod_link link_;
  callback_list<> ports_changed_;
  callback_list<std::size_t> limit_reached_;
  tcp_nat connections_;
  datagram_nat datagrams_;
  published_ports ports_;
  io::task_group tasks_;  // of the three parts too, whose tasks call each other
};

}  // namespace interlink::gateway
