#pragma once

#include "common/net/rules.hpp"
#include "common/util/result.hpp"

/// What a packet link carries: between the daemon's switch and a runner or an agent, and between two runners.
/// Runners outlive the daemon that sent them, so the numbers and their meanings never change. No IO.
///
///     TYPE (1 byte)  UNUSED (1)  SEGMENT SIZE (2)  SIZE OF THE PAYLOAD (4)  PAYLOAD
///
/// The switch remembers no flow. A runner remembers its pod's, and lasts as long as they do.
namespace interlink::packet_link {

/// Names the version of all of this, in the WebSocket handshake. A runner authenticates as for its link.
inline constexpr std::string_view protocol_name = "interlink.packets.v1";
/// The header in which an agent names its node. Its bearer token is one of the cluster's.
inline constexpr std::string_view node_header = "interlink-node";

/// A receiver skips a type that it does not know.
enum class message_type : std::uint8_t {
  packet,        // an IPv4 packet as in common/net/forwarding.hpp. A runner takes it only for a flow that it knows.
  admitted,      // to a runner: a packet that the pod's policy admits, and so may begin a flow
  opening,       // to the switch: an `opening`
  route,         // to a runner: a `route`
  settings,      // to a runner: `pod_settings` as JSON, first on each link and then at each change
  introduction,  // between runners, by way of the switch: an `introduction` as JSON
  ping,
  pong,
};

struct message {
  message_type type = message_type::packet;
  std::uint16_t segment_size = 0;  // of the packet in it, if that holds several TCP segments
  std::string_view payload;
};

/// Room for any packet with what goes before it.
inline constexpr std::size_t max_packet_message = 65536 + 64;
inline constexpr std::size_t max_settings_message = 4 << 20;

std::string encode(const message& next);

/// Keeps no more than one message.
class message_reader {
 public:
  explicit message_reader(std::size_t max_payload) : max_payload_(max_payload) {}
  /// Calls `take` for each whole message. Fails at one that is too long.
  result<> feed(std::string_view bytes, const std::function<void(const message&)>& take);

 private:
  std::size_t max_payload_;
  std::string header_;
  std::string payload_;
};

/// A packet of a flow that the pod has begun, and that has had no answer lately. The switch applies the pod's egress
/// policy and any Service to it, and answers with a `route` unless the policy drops it.
///
///     POD'S PORT (2)  IS SAME FLOW (1)  AGE (4)  ADDRESS (4)  PORT (2)  PACKET
struct opening {
  std::uint16_t pods_port = 0;  // for the `route`; the packet may have another
  /// The endpoint that this flow had, or else the pod's last flow to this address. The switch keeps to it while it is
  /// ready: always for the same flow, and otherwise within the Service's session affinity. Its port is 0 if there is
  /// none.
  net::endpoint previous;
  bool is_same_flow = false;
  std::uint32_t age_seconds = 0;  // of that choice
  std::string_view packet;
};
std::string encode(const opening& first);
std::optional<opening> read_opening(std::string_view payload);

enum class route_kind : std::uint8_t {
  cluster,  // the switch has sent the packet on to `target`
  machine,  // `target` is neither a pod nor a node, and the runner is to reach it through its machine
  own_pod,  // `target` is the pod itself, by way of a Service
  refused,  // the Service has no endpoint there
};

/// It must be queued with the `target`'s address as its share, so that it comes before the target's answer.
///
///     POD'S PORT (2)  KIND (1)  ADDRESS (4)  PORT (2)  PACKET
struct route {
  std::uint16_t pods_port = 0;
  route_kind kind = route_kind::cluster;
  net::endpoint target;
  /// The opening's packet, unchanged. For `cluster`, only its headers are sent.
  std::string_view packet;
};
std::string encode(const route& answer);
std::optional<route> read_route(std::string_view payload);

/// All that a runner needs to know of the cluster.
struct pod_settings {
  std::string not_ready;     // why no container may start yet
  strings ranges;            // the IPv4 addresses that are to go to the switch, as CIDRs
  std::string pool_range;    // Network.PodCIDR, whose pods may have direct links
  std::string cluster_dns;   // empty if the cluster has none
  bool may_resolve = false;  // the egress policy lets the pod ask the cluster's DNS, and so the machine's resolver
  net::allow_list egress;    // for what leaves through the machine
  net::allow_list ingress;   // for callers of a hostPort
  bool operator==(const pod_settings&) const = default;
};
BOOST_DESCRIBE_STRUCT(pod_settings, (), (not_ready, ranges, pool_range, cluster_dns, may_resolve, egress, ingress))

/// A runner's offer of a direct link.
struct introduction {
  std::string pod;  // to the switch, the address of the pod that is to get it; from the switch, that of its sender
  std::string machine;
  std::uint16_t port = 0;
  std::string certificate;  // PEM
  bool is_answer = false;
};
BOOST_DESCRIBE_STRUCT(introduction, (), (pod, machine, port, certificate, is_answer))
inline constexpr std::size_t max_introduction = 4096;

}  // namespace interlink::packet_link
