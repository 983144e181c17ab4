#include "daemon/network/packet_switch.hpp"

#include "daemon/network/endpoints.hpp"

namespace interlink::network {
namespace {

using packet_link::route_kind;

std::uint32_t source_of(const net::packet& packet) { return net::number_of(packet.ends.source.address()); }

std::uint32_t destination_of(const net::packet& packet) { return net::number_of(packet.ends.destination.address()); }

/// A pod is no router, so an ICMP error from it must be about a packet that was sent to it.
bool is_from(const attached_pod& sender, const net::packet& packet) {
  return net::number_of(packet.sender) == sender.address && source_of(packet) == sender.address;
}

}  // namespace

packet_switch::packet_switch(cluster_index& cluster) : cluster_(&cluster) {
  const auto on_pod = [this](const std::shared_ptr<const cluster_pod>& object) {
    const auto found = addresses_by_uid_.find(object->uid);
    if (found != addresses_by_uid_.end()) refresh(pods_.at(found->second));
  };
  const auto on_policy = [this](const shared_text& namespace_name) {
    for (auto& [address, pod] : pods_) {
      if (pod.namespace_name == namespace_name) refresh(pod);
    }
  };
  const auto on_listed = [this] {
    for (auto& [address, pod] : pods_) refresh(pod);
  };
  subscriptions_ = {cluster.on_pod.subscribe(on_pod), cluster.on_policy.subscribe(on_policy),
                    cluster.on_listed.subscribe(on_listed)};
}

void packet_switch::refresh(attached_pod& pod) {
  if (auto object = cluster_->find_pod(pod.namespace_name, pod.name, pod.uid)) pod.object = std::move(object);
  if (pod.object && cluster_->has_listed()) pod.policies = cluster_->policies_of(pod.object);
  changed_.insert(pod.address);
}

void packet_switch::attach(attached_pod pod) {
  const auto address = pod.address;
  if (const auto* const before = find(address); before != nullptr && before->uid == pod.uid)
    pod.object = before->object;
  detach(address);
  addresses_by_uid_[pod.uid] = address;
  refresh(pods_.emplace(address, std::move(pod)).first->second);
}

void packet_switch::detach(std::uint32_t address) {
  if (const auto* const pod = find(address)) addresses_by_uid_.erase(pod->uid);
  pods_.erase(address);
  changed_.erase(address);
}

const attached_pod* packet_switch::find(std::uint32_t address) const {
  const auto found = pods_.find(address);
  return found != pods_.end() ? &found->second : nullptr;
}

/// A pod keeps its address if the range is changed.
bool packet_switch::is_ours(std::uint32_t address) const {
  return cluster_->own_range().contains(address) || pods_.contains(address);
}

party packet_switch::party_at(std::uint32_t address) const {
  const auto* const ours = find(address);
  const auto* const pod = ours != nullptr ? ours->object.get() : cluster_->pod_at(address);
  if (pod == nullptr) return {.address = address};
  return {address, pod, cluster_->labels_of_namespace(pod->namespace_name).get()};
}

std::expected<void, drop_cause> packet_switch::check_egress(const attached_pod& sender, net::protocol transport,
                                                            const net::endpoint& target) const {
  if (!sender.policies) return std::unexpected(drop_cause::policy_unknown);
  const auto address = net::number_of(target.address());
  if (address == sender.address || !sender.policies->isolates(direction::egress)) return {};
  if (sender.policies->allows(direction::egress, party_at(address), transport, target.port())) return {};
  return std::unexpected(drop_cause::egress_policy);
}

std::expected<flow_route, drop_cause> packet_switch::route(const attached_pod& sender, const net::packet& packet,
                                                           const packet_link::opening& first) const {
  if (!is_from(sender, packet)) return std::unexpected(drop_cause::wrong_source);
  if (!sender.policies) return std::unexpected(drop_cause::policy_unknown);
  auto target = packet.ends.destination;
  if (const auto* const service = cluster_->service_at(destination_of(packet))) {
    const auto chosen = choose_backend(*cluster_, *service, packet.ends, first);
    if (!chosen) return flow_route{route_kind::refused, target};
    target = {net::address_from_number(chosen->address), chosen->port};
  }
  if (const auto allowed = check_egress(sender, packet.ends.transport, target); !allowed)
    return std::unexpected(allowed.error());

  const auto address = net::number_of(target.address());
  if (address == sender.address) return flow_route{route_kind::own_pod, target};
  const bool is_in_the_cluster = is_ours(address) || cluster_->node_of(address) != nullptr;
  return flow_route{is_in_the_cluster ? route_kind::cluster : route_kind::machine, target};
}

forwarding packet_switch::forward_opening(const net::packet& packet) const {
  const auto destination = destination_of(packet);
  if (const auto* const receiver = find(destination)) return forward_to_pod(*receiver, packet);
  if (cluster_->own_range().contains(destination)) return std::unexpected(drop_cause::no_link);
  if (const auto* const node = cluster_->node_of(destination)) return next_hop{.node = node};
  return std::unexpected(drop_cause::no_route);
}

forwarding packet_switch::forward_from_pod(const attached_pod& sender, const net::packet& packet) const {
  if (!is_from(sender, packet)) return std::unexpected(drop_cause::wrong_source);
  if (packet.is_syn()) {
    const auto allowed = check_egress(sender, packet.ends.transport, packet.ends.destination);
    if (!allowed) return std::unexpected(allowed.error());
  }
  return forward_opening(packet);
}

forwarding packet_switch::forward_from_agent(const std::string& node, const net::packet& packet) const {
  const auto sender = net::number_of(packet.sender);
  const auto* const senders_node = is_ours(sender) ? nullptr : cluster_->node_of(sender);
  if (senders_node == nullptr || *senders_node != node) return std::unexpected(drop_cause::wrong_source);
  const auto destination = destination_of(packet);
  if (const auto* const receiver = find(destination)) return forward_to_pod(*receiver, packet);
  return std::unexpected(is_ours(destination) ? drop_cause::no_link : drop_cause::no_route);
}

/// Only a SYN is surely no answer. Whether any other packet is one, the runner knows.
forwarding packet_switch::forward_to_pod(const attached_pod& receiver, const net::packet& packet) const {
  const next_hop admitted{.pod = receiver.address, .is_admitted = true};
  const auto& policies = receiver.policies;
  if (policies && !policies->isolates(direction::ingress)) return admitted;
  if (policies && packet.may_open_flow()) {
    const auto caller = party_at(source_of(packet));
    if (policies->allows(direction::ingress, caller, packet.ends.transport, packet.ends.destination.port()))
      return admitted;
  }
  if (packet.is_syn()) return std::unexpected(policies ? drop_cause::ingress_policy : drop_cause::policy_unknown);
  return next_hop{.pod = receiver.address};
}

}  // namespace interlink::network
