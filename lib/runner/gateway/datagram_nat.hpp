#pragma once

#include <map>
#include <span>

#include "common/io/task_group.hpp"
#include "runner/gateway/limits.hpp"
#include "runner/gateway/pod_link.hpp"

namespace interlink::gateway {

/// Carries the pod's UDP datagrams in both directions, and its pings where the machine lets the job send those.
class datagram_nat {
 public:
  datagram_nat(const pod_link& link, const limits& bounds, io::task_group& tasks)
      : link_(&link), bounds_(bounds), tasks_(&tasks) {}

  /// Takes a packet of the pod's. With `chosen`, it goes there, whatever its destination.
  void handle(const net::packet& datagram, const std::optional<net::endpoint>& chosen = {});
  /// Passes what comes to a bound socket of the machine on to the pod's port, and the answers back.
  void publish(io::file socket, net::endpoint in_pod);

 private:
  enum class direction : std::uint8_t {
    outgoing,    // it has a connected socket of its own
    incoming,    // it shares a published socket
    within_pod,  // to the pod's own port, at the address that it shares with the machine
  };
  struct flow_state {
    direction kind = direction::outgoing;
    io::stream socket;
    net::endpoint remote;     // as the machine sees it
    std::string last_header;  // of the pod's last packet, which an ICMP error has to quote
    instant expires;
  };
  using flow_table = std::map<net::flow, flow_state>;  // as the pod's packets have them

  /// The error is an errno.
  std::expected<flow_state, int> open_flow(const net::flow& ends);
  static std::expected<flow_state, int> open_socket(net::protocol transport, const net::endpoint& remote);
  flow_state& insert(const net::flow& ends, flow_state state);
  void erase(flow_table::iterator flow);
  void refresh(const net::flow& ends, flow_state& state) const;
  void report_error(const net::flow& ends, std::string_view quoted, int error_number) const;

  task<> read_answers(net::flow ends, io::stream socket);
  task<> read_callers(io::stream socket, net::endpoint in_pod);
  task<> expire_flows();

  const pod_link* link_;
  limits bounds_;
  io::task_group* tasks_;
  flow_table flows_;
  std::size_t incoming_count_ = 0;
  bool is_expiring_ = false;  // there is no timer while there is no flow
};

/// For one packet at a time, on the loop.
std::span<char> packet_buffer();
/// How many packets one socket may give before the others get their turn.
inline constexpr int packets_per_turn = 64;

}  // namespace interlink::gateway
