#pragma once

#include <list>

#include "runner/gateway/tcp_nat.hpp"

namespace interlink::gateway {

/// The machine's TCP ports that lead into the pod.
///
/// Each listens only while the pod does, so that a closed port refuses its callers, as a probe or a load balancer
/// expects. Linux does not announce a new listener, so the pod's are polled for as long as one is missing.
class published_ports {
 public:
  /// `on_change` is called when one has been opened or closed.
  published_ports(const pod_link& link, tcp_nat& connections, io::task_group& tasks, std::function<void()> on_change);

  /// `socket` is bound on the machine, and does not listen yet.
  void add(io::file socket, std::uint16_t machines_port, net::endpoint in_pod);
  /// Looks at the pod's listeners now, and often for a while. It is for the start or the end of a container.
  void refresh();
  [[nodiscard]] bool is_open(std::uint16_t machines_port) const;

 private:
  struct port {
    io::stream socket;
    std::uint16_t machines_port = 0;
    net::endpoint in_pod;
    bool is_open = false;
    io::auto_reset_event opened;
  };

  void update_all();
  /// Returns whether that has changed it.
  bool update(port& published);
  task<> poll();
  task<> accept_callers(port* published);

  const pod_link* link_;
  tcp_nat* connections_;
  io::task_group* tasks_;
  std::function<void()> on_change_;
  std::list<port> ports_;
  instant last_refresh_;
  io::auto_reset_event refreshed_;
};

}  // namespace interlink::gateway
