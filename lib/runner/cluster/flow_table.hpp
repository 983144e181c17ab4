#pragma once

#include <map>

#include "common/packet_link/messages.hpp"
#include "common/util/time.hpp"

/// A pod's end of the cluster's network. docs/design/pod-network.md draws it.
namespace interlink::cluster {

struct flow_limits {
  /// For each direction, so that callers cannot keep the pod from calling out. Each takes about 400 bytes.
  std::size_t flows = 32768;
  /// Services whose last endpoint is remembered, for session affinity.
  std::size_t services = 1024;
};

/// What to do with a packet of the pod's.
struct outbound {
  enum class step : std::uint8_t {
    drop,
    ask_switch,   // send it in `opening`
    send,         // to the switch, or on a direct link if `may_go_direct`
    via_machine,  // to `ends.destination`, from one of the machine's sockets
    loop_back,    // into the pod again
  };
  step what = step::drop;
  net::flow ends;  // what the packet is to have
  packet_link::opening opening;
  bool may_go_direct = false;
};

/// The pod's connection tracking: which flows a policy has admitted, and which endpoint a Service has given each.
/// It is here and not in the switch, so that it lasts as long as the connections do. No IO.
class flow_table {
 public:
  explicit flow_table(flow_limits limits = {}) : limits_(limits) {}

  outbound from_pod(const net::packet& sent, instant now);
  /// Takes the switch's answer to an opening, whose packet is `first`. Returns the flow as the pod has it.
  net::flow learn(const packet_link::route& answer, const net::packet& first, instant now);
  /// What to do with the packets of a flow that has a route.
  [[nodiscard]] outbound routed(const net::flow& ends) const;
  /// The ends with which a packet from the cluster is to reach the pod. Nothing if it may not.
  std::optional<net::flow> to_pod(const net::packet& received, bool is_admitted, instant now);

  void expire(instant now);
  [[nodiscard]] bool knows(const net::flow& from_the_pod) const { return flows_.contains(from_the_pod); }
  [[nodiscard]] std::size_t size() const { return flows_.size(); }

 private:
  struct flow_state {
    packet_link::route_kind kind = packet_link::route_kind::cluster;
    net::flow translated;  // in the direction from the pod
    bool is_incoming = false;
    bool has_replied = false;     // the pod has, in an incoming flow
    bool is_established = false;  // both ends are known to have it in their tables
    bool has_pods_fin = false;
    bool has_peers_fin = false;
    bool is_reset = false;
    instant last_packet;
    instant last_confirmed;  // by the peer, or else by the switch

    [[nodiscard]] bool is_closed() const;
    [[nodiscard]] duration timeout() const;
  };
  using flow_map = std::map<net::flow, flow_state>;  // as the pod's packets have them
  struct last_endpoint {
    net::endpoint target;
    instant chosen;
  };
  using service_key = std::pair<net::protocol, net::endpoint>;

  [[nodiscard]] outbound open_flow(const net::flow& ends, instant now) const;
  static outbound along_route(const flow_state& state);
  static bool needs_route(const net::flow& ends, const flow_state& state, instant now);
  /// The flow that has these ends after translation.
  flow_map::iterator find_translated(const net::flow& translated);
  /// Changes the source port until no other flow has the same ends.
  net::flow unused_ends(net::flow wanted);
  void insert(const net::flow& ends, const flow_state& state, instant now);
  void erase(flow_map::iterator flow);
  void make_room(bool is_incoming, instant now);
  void remember_endpoint(const net::flow& ends, const net::endpoint& target, instant now);
  std::size_t& count_of(bool is_incoming) { return is_incoming ? incoming_count_ : outgoing_count_; }

  flow_limits limits_;
  flow_map flows_;
  std::map<net::flow, net::flow> translations_;  // from a flow's translated ends to its own, where they differ
  std::map<service_key, last_endpoint> last_endpoints_;
  std::size_t incoming_count_ = 0;
  std::size_t outgoing_count_ = 0;
  instant next_eviction_;
};

}  // namespace interlink::cluster
