#pragma once

#include "common/packet_link/messages.hpp"
#include "daemon/network/cluster_index.hpp"

namespace interlink::network {

enum class drop_cause : std::uint8_t {
  malformed,       // or of a protocol that is not carried
  wrong_source,    // the link may not send under that address
  policy_unknown,  // the policies or the pod's labels have not been read yet
  egress_policy,
  ingress_policy,
  no_route,  // the destination is none that this sender can reach through the switch
  no_link,   // it is in our range, and no runner has attached for it
  no_agent,
  queue_full,
  introduction,  // an offer of a direct link that is invalid, or one too many
};

/// One of our pods whose runner has a packet link.
struct attached_pod {
  std::uint32_t address = 0;
  std::string uid;
  std::string name;
  shared_text namespace_name;
  /// As it was last known, since a pod that was deleted by force runs on for its grace period.
  std::shared_ptr<const cluster_pod> object;
  std::optional<pod_policies> policies;  // absent while they cannot be told
};

/// Where a packet goes: to one of our pods, or to the agent of a node.
struct next_hop {
  const std::string* node = nullptr;
  std::uint32_t pod = 0;
  bool is_admitted = false;  // the pod's policy lets it begin a flow
};
using forwarding = std::expected<next_hop, drop_cause>;

/// What the runner is told about a flow that its pod begins.
struct flow_route {
  packet_link::route_kind kind = packet_link::route_kind::cluster;
  net::endpoint target;
};

/// Decides where each packet goes. It remembers no flow, and no decision outlives a change of the index. No IO.
class packet_switch {
 public:
  explicit packet_switch(cluster_index& cluster);

  /// It replaces any pod with that address. `pod` needs its first four members.
  void attach(attached_pod pod);
  void detach(std::uint32_t address);
  [[nodiscard]] const attached_pod* find(std::uint32_t address) const;
  /// The addresses of the pods that have attached or whose policies may have changed, since the last call.
  std::unordered_set<std::uint32_t> take_changed_pods() { return std::exchange(changed_, {}); }

  /// For an opening: applies any Service, and the sender's egress policy.
  [[nodiscard]] std::expected<flow_route, drop_cause> route(const attached_pod& sender, const net::packet& packet,
                                                            const packet_link::opening& first) const;
  /// For a packet that `route` has sent to the cluster, once it has been translated.
  [[nodiscard]] forwarding forward_opening(const net::packet& packet) const;
  [[nodiscard]] forwarding forward_from_pod(const attached_pod& sender, const net::packet& packet) const;
  [[nodiscard]] forwarding forward_from_agent(const std::string& node, const net::packet& packet) const;

  [[nodiscard]] party party_at(std::uint32_t address) const;
  [[nodiscard]] bool is_ours(std::uint32_t address) const;

 private:
  void refresh(attached_pod& pod);
  [[nodiscard]] std::expected<void, drop_cause> check_egress(const attached_pod& sender, net::protocol transport,
                                                             const net::endpoint& target) const;
  [[nodiscard]] forwarding forward_to_pod(const attached_pod& receiver, const net::packet& packet) const;

  const cluster_index* cluster_;
  std::unordered_map<std::uint32_t, attached_pod> pods_;
  std::unordered_map<std::string, std::uint32_t> addresses_by_uid_;
  std::unordered_set<std::uint32_t> changed_;
  std::vector<subscription> subscriptions_;
};

}  // namespace interlink::network
