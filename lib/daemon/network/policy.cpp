#include "daemon/network/policy.hpp"

#include <algorithm>

#include "common/util/ip_range.hpp"

namespace interlink::network {
namespace {

std::string read_cidr(const field& source) {
  auto text = source.required_text();
  if (!ip_range::parse(text)) source.refuse(cat(quote(text), " is no CIDR"));
  return text;
}

block_peer read_block(const field& source) {
  block_peer read{.written = {.cidr = read_cidr(source["cidr"])}};
  read.range = net::ipv4_range::parse(read.written.cidr);
  for (const auto& each : source["except"].items()) {
    const auto& text = read.written.except.emplace_back(read_cidr(each));
    if (const auto range = net::ipv4_range::parse(text)) read.except.push_back(*range);
  }
  return read;
}

void add_peer(const field& source, policy_rule& rule) {
  const auto pods = source["podSelector"];
  const auto namespaces = source["namespaceSelector"];
  const bool selects_pods = pods || namespaces;
  const bool is_block = static_cast<bool>(source["ipBlock"]);
  if (selects_pods == is_block) source.refuse("needs either an ipBlock or selectors");
  if (is_block) return rule.blocks.push_back(read_block(source["ipBlock"]));
  pod_peer peer{.pods = read_selector(pods)};
  if (namespaces) peer.namespaces = read_selector(namespaces);
  rule.pods.push_back(std::move(peer));
}

void add_port(const field& source, policy_rule& rule) {
  const auto transport = read_protocol(source["protocol"]);
  if (!transport) return;
  const auto port = source["port"];
  if (port && port.value().is_string()) return rule.named_ports.push_back({port.required_text(), *transport});
  net::port_range range{.udp = transport == net::protocol::udp, .first = 0, .last = UINT16_MAX};
  if (port) {
    range.first = static_cast<std::uint16_t>(port.number(0, 1, UINT16_MAX));
    range.last = static_cast<std::uint16_t>(source["endPort"].number(range.first, range.first, UINT16_MAX));
  }
  rule.numbered_ports.push_back(range);
}

std::vector<policy_rule> read_rules(const field& list, std::string_view peers_key) {
  std::vector<policy_rule> rules;
  for (const auto& source : list.items()) {
    const auto peers = source[peers_key].items();
    const auto ports = source["ports"].items();
    policy_rule rule{.has_all_peers = peers.empty(), .has_all_ports = ports.empty()};
    for (const auto& each : peers) add_peer(each, rule);
    for (const auto& each : ports) add_port(each, rule);
    rules.push_back(std::move(rule));
  }
  return rules;
}

struct policy_types {
  bool has_ingress = true;
  bool has_egress = true;
};

policy_types read_policy_types(const field& spec) {
  strings types;
  for (const auto& each : spec["policyTypes"].items()) types.push_back(each.choice({"Ingress", "Egress"}));
  if (types.empty()) return {.has_ingress = true, .has_egress = !spec["egress"].items().empty()};
  return {std::ranges::contains(types, "Ingress"), std::ranges::contains(types, "Egress")};
}

network_policy policy_named_as(const field& object) {
  return {.namespace_name = object["metadata"]["namespace"].text(), .name = object["metadata"]["name"].text()};
}

const std::vector<policy_rule>& rules_of(const network_policy& policy, direction way) {
  static const std::vector<policy_rule> none;
  const auto& rules = way == direction::ingress ? policy.ingress : policy.egress;
  return rules ? *rules : none;
}

bool block_has(const block_peer& block, std::uint32_t host) {
  const auto has_host = [host](const net::ipv4_range& range) { return range.contains(host); };
  return block.range && has_host(*block.range) && std::ranges::none_of(block.except, has_host);
}

bool selects(const pod_peer& wanted, const shared_text& policys_namespace, const party& peer) {
  if (peer.pod == nullptr || !wanted.pods.matches(peer.pod->labels)) return false;
  if (!wanted.namespaces) return peer.pod->namespace_name == policys_namespace;
  if (wanted.namespaces->requirements.empty()) return true;
  return peer.namespace_labels != nullptr && wanted.namespaces->matches(*peer.namespace_labels);
}

bool rule_has_peer(const policy_rule& rule, const shared_text& policys_namespace, const party& peer) {
  const auto has_address = [&](const block_peer& each) { return block_has(each, peer.address); };
  const auto has_pod = [&](const pod_peer& each) { return selects(each, policys_namespace, peer); };
  return rule.has_all_peers || std::ranges::any_of(rule.blocks, has_address) || std::ranges::any_of(rule.pods, has_pod);
}

bool rule_names(const policy_rule& rule, const named_port& declared) {
  return std::ranges::any_of(rule.named_ports, [&declared](const named_port& each) {
    return each.name == declared.name && each.transport == declared.transport;
  });
}

/// A port's name means what the pod that is `called` says it does.
bool rule_has_port(const policy_rule& rule, const cluster_pod* called, net::protocol transport, std::uint16_t port) {
  const auto has_number = [&](const net::port_range& each) { return net::contains(each, transport, port); };
  if (rule.has_all_ports || std::ranges::any_of(rule.numbered_ports, has_number)) return true;
  const auto is_named = [&](const named_port& declared) {
    return declared.number == port && declared.transport == transport && rule_names(rule, declared);
  };
  return called != nullptr && std::ranges::any_of(called->ports, is_named);
}

/// Nothing if no peer or no port is left, since to the runner an empty list means all.
std::optional<net::rule> without_pods(const policy_rule& rule, std::span<const named_port> declared) {
  net::rule reduced{.ports = rule.numbered_ports};
  for (const auto& each : rule.blocks) reduced.peers.push_back(each.written);
  for (const auto& each : declared) {
    if (rule_names(rule, each))
      reduced.ports.push_back({each.transport == net::protocol::udp, each.number, each.number});
  }
  const bool has_peers = rule.has_all_peers || !reduced.peers.empty();
  const bool has_ports = rule.has_all_ports || !reduced.ports.empty();
  if (!has_peers || !has_ports) return std::nullopt;
  return reduced;
}

}  // namespace

network_policy read_policy(const field& object) {
  const auto spec = object["spec"];
  auto read = policy_named_as(object);
  read.selected = read_selector(spec["podSelector"]);
  const auto types = read_policy_types(spec);
  if (types.has_ingress) read.ingress = read_rules(spec["ingress"], "from");
  if (types.has_egress) read.egress = read_rules(spec["egress"], "to");
  return read;
}

network_policy closed_policy(const field& object) {
  auto closed = policy_named_as(object);
  closed.selected = try_parse([&] { return read_selector(object["spec"]["podSelector"]); }).value_or(label_selector{});
  const auto types = try_parse([&] { return read_policy_types(object["spec"]); }).value_or(policy_types{});
  if (types.has_ingress) closed.ingress.emplace();
  if (types.has_egress) closed.egress.emplace();
  return closed;
}

void pod_policies::offer(const std::shared_ptr<const network_policy>& policy) {
  if (!policy->selected.matches(pod_->labels)) return;
  if (policy->ingress) ingress_.push_back(policy);
  if (policy->egress) egress_.push_back(policy);
}

std::string pod_policies::isolating_policy() const {
  if (!ingress_.empty()) return ingress_.front()->name;
  return egress_.empty() ? "" : egress_.front()->name;
}

bool pod_policies::allows(direction way, const party& peer, net::protocol transport, std::uint16_t port) const {
  const auto* const called = way == direction::ingress ? pod_.get() : peer.pod;
  const auto matches = [&](const policy_rule& rule) {
    return rule_has_port(rule, called, transport, port) && rule_has_peer(rule, pod_->namespace_name, peer);
  };
  const auto has_match = [&](const auto& policy) { return std::ranges::any_of(rules_of(*policy, way), matches); };
  return !isolates(way) || std::ranges::any_of(applying_to(way), has_match);
}

net::allow_list pod_policies::for_other_hosts(direction way) const {
  if (!isolates(way)) return std::nullopt;
  std::span<const named_port> declared;
  if (way == direction::ingress) declared = pod_->ports;
  std::vector<net::rule> rules;
  for (const auto& policy : applying_to(way)) {
    for (const auto& rule : rules_of(*policy, way)) {
      if (auto reduced = without_pods(rule, declared)) rules.push_back(std::move(*reduced));
    }
  }
  return rules;
}

}  // namespace interlink::network
