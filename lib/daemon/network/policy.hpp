#pragma once

#include <memory>

#include "common/net/rules.hpp"
#include "daemon/network/objects.hpp"

/// NetworkPolicy. No IO.
namespace interlink::network {

/// An entry of `from` or `to` that selects pods.
struct pod_peer {
  label_selector pods;
  std::optional<label_selector> namespaces;  // without it, the policy's own
  bool operator==(const pod_peer&) const = default;
};

/// An entry that is an ipBlock.
struct block_peer {
  net::ip_block written;
  std::optional<net::ipv4_range> range;  // absent if it is an IPv6 block
  std::vector<net::ipv4_range> except;
  bool operator==(const block_peer&) const = default;
};

struct policy_rule {
  /// A rule that lists no peers has them all. One that lists only SCTP ports has no ports here, and not all.
  bool has_all_peers = false;
  bool has_all_ports = false;
  std::vector<pod_peer> pods;
  std::vector<block_peer> blocks;
  std::vector<net::port_range> numbered_ports;
  std::vector<named_port> named_ports;  // with no numbers
  bool operator==(const policy_rule&) const = default;
};

enum class direction : std::uint8_t { ingress, egress };

struct network_policy {
  shared_text namespace_name;
  std::string name;
  label_selector selected;
  /// Absent for a direction that it does not isolate.
  std::optional<std::vector<policy_rule>> ingress;
  std::optional<std::vector<policy_rule>> egress;
  bool operator==(const network_policy&) const = default;
};

/// Throws `validation_error`.
network_policy read_policy(const field& object);
/// What stands for a policy that cannot be read: it allows nothing, and isolates whatever it may have been meant to.
network_policy closed_policy(const field& object);

/// One end of a flow.
struct party {
  std::uint32_t address = 0;
  const cluster_pod* pod = nullptr;
  const label_set* namespace_labels = nullptr;  // null if they are not known, and then no selector matches them
};

/// The policies that select one pod.
class pod_policies {
 public:
  explicit pod_policies(std::shared_ptr<const cluster_pod> pod) : pod_(std::move(pod)) {}
  /// Takes a policy of the pod's namespace, if that selects the pod.
  void offer(const std::shared_ptr<const network_policy>& policy);

  [[nodiscard]] bool isolates(direction way) const { return !applying_to(way).empty(); }
  /// The name of a policy that isolates the pod in either direction; empty if none does.
  [[nodiscard]] std::string isolating_policy() const;
  /// Whether a flow may begin. `port` is that of the end which is called.
  [[nodiscard]] bool allows(direction way, const party& peer, net::protocol transport, std::uint16_t port) const;
  /// What `allows` comes to for a peer that is no pod.
  [[nodiscard]] net::allow_list for_other_hosts(direction way) const;

 private:
  using policy_list = std::vector<std::shared_ptr<const network_policy>>;
  [[nodiscard]] const policy_list& applying_to(direction way) const {
    return way == direction::ingress ? ingress_ : egress_;
  }

  std::shared_ptr<const cluster_pod> pod_;
  policy_list ingress_;
  policy_list egress_;
};

}  // namespace interlink::network
