#pragma once

#include <deque>
#include <map>
#include <set>

#include "common/io/task_group.hpp"
#include "runner/gateway/limits.hpp"
#include "runner/gateway/pod_link.hpp"
#include "runner/gateway/tcp_relay.hpp"

namespace interlink::gateway {

/// Makes the outer end of one of the pod's connections. The error is an errno.
using dialler = std::function<task<std::expected<io::stream, int>>()>;
/// From one of the machine's sockets.
task<std::expected<io::stream, int>> dial_from_machine(net::endpoint remote);

/// Carries the pod's TCP connections in both directions.
///
/// The pod's SYN is answered only once the machine's socket has connected, so the pod sees a refusal, an unreachable
/// host or silence just as the machine does.
class tcp_nat {
 public:
  /// `on_limit` is called for each connection that a bound refuses.
  tcp_nat(const pod_link& link, const limits& bounds, io::task_group& tasks, std::function<void()> on_limit);

  /// With `chosen`, that makes the other end of the connection, whatever the SYN's destination.
  void handle_syn(const net::packet& syn, dialler chosen = {});

  /// Room for one incoming connection.
  task<io::semaphore::permit> await_room() { return incoming_room_.acquire(); }
  /// Joins a caller that the machine has accepted to the pod's port. `on_refusal` is called if that is closed.
  void forward(io::stream caller, const net::flow& ends, io::semaphore::permit room, std::function<void()> on_refusal);

  /// Waits until all that the pod has sent has reached the machine's sockets.
  task<> drain(instant deadline);

 private:
  /// A connection that the pod has asked for.
  struct outgoing {
    std::string syn;
    dialler dial;
    std::uint32_t sequence_number = 0;  // tells a SYN that is sent again from a new connection between the same ports
    io::stream pods_side;               // once the gateway's listener has accepted it
    io::auto_reset_event accepted;
  };
  /// It is closed when the last connection that waits for it, and the cache, have let go.
  struct listener {
    explicit listener(io::file made) : socket(std::move(made)) {}
    listener(const listener&) = delete;
    listener& operator=(const listener&) = delete;
    ~listener() { socket.close(); }  // NOLINT(bugprone-exception-escape): closing a socket does not throw
    io::stream socket;
  };
  using listener_key = std::pair<int, std::uint16_t>;  // the address family and the port

  task<> run_outgoing(net::flow ends, std::shared_ptr<outgoing> connection);
  /// The error is an errno.
  task<std::expected<io::stream, int>> dial(net::flow ends);
  task<> accept_from_pod(net::flow ends, std::shared_ptr<outgoing> connection);
  std::shared_ptr<listener> listener_for(const listener_key& key);
  task<> run_listener(io::stream socket);
  void refuse(const net::packet& syn, int error_number) const;

  task<> run_incoming(io::stream caller, net::flow ends, io::semaphore::permit room, std::function<void()> on_refusal);
  task<std::expected<io::stream, int>> connect_to_pod(net::flow ends);

  task<> relay(io::stream pod, io::stream outside);
  task<> carry_to_pod(std::shared_ptr<tcp_relay> joined, std::shared_ptr<io::auto_reset_event> done);

  const pod_link* link_;
  limits bounds_;
  io::task_group* tasks_;
  std::function<void()> on_limit_;
  std::map<net::flow, std::shared_ptr<outgoing>> outgoing_;
  std::size_t outgoing_count_ = 0;  // with those that a new connection has replaced in the map
  io::semaphore incoming_room_;
  std::map<listener_key, std::weak_ptr<listener>> listeners_;
  std::deque<std::shared_ptr<listener>> recent_listeners_;
  std::set<const tcp_relay*> relays_;
};

}  // namespace interlink::gateway
