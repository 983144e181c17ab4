#include "sample_cluster.hpp"
#include "support/metric_value.hpp"

namespace network_test {
namespace {

using network::direction;

/// NetworkPolicy as its API reference words it, read from the objects' JSON. It shares no code with the product's.
namespace by_the_book {

/// A pod with its namespace, or only an address.
struct end {
  std::string address;
  json::value pod;
  json::value namespace_object;
};

struct connection {
  bool is_ingress = false;
  end subject;
  end peer;
  std::string protocol;  // TCP, UDP or ICMP
  std::int64_t port = 0;
};

bool selects(const field& selector, const json::value& object) {
  const auto labels = field(object, "")["metadata"]["labels"].text_map();
  for (const auto& [key, value] : selector["matchLabels"].text_map()) {
    if (!labels.contains(key) || labels.at(key) != value) return false;
  }
  for (const auto& expression : selector["matchExpressions"].items()) {
    const auto key = expression["key"].text();
    const auto operation = expression["operator"].text();
    const bool is_listed = labels.contains(key) && std::ranges::contains(expression["values"].texts(), labels.at(key));
    if (operation == "In" && !is_listed) return false;
    if (operation == "NotIn" && is_listed) return false;
    if (operation == "Exists" && !labels.contains(key)) return false;
    if (operation == "DoesNotExist" && labels.contains(key)) return false;
  }
  return true;
}

std::string namespace_of(const json::value& object) { return field(object, "")["metadata"]["namespace"].text(); }

/// The test's IPv4 blocks all end at a whole byte.
bool cidr_has(const std::string& cidr, const std::string& address) {
  if (cidr.contains(':')) return false;
  const auto parts = split(cidr, "./");
  const auto bytes = split(address, ".");
  return std::equal(parts.begin(), parts.begin() + (std::stoi(parts.back()) / 8), bytes.begin());
}

bool peer_matches(const field& peer, const std::string& policys_namespace, const end& other) {
  if (const auto block = peer["ipBlock"]) {
    for (const auto& exception : block["except"].texts()) {
      if (cidr_has(exception, other.address)) return false;
    }
    return cidr_has(block["cidr"].text(), other.address);
  }
  if (other.pod.is_null()) return false;
  if (peer["podSelector"] && !selects(peer["podSelector"], other.pod)) return false;
  if (peer["namespaceSelector"]) return selects(peer["namespaceSelector"], other.namespace_object);
  return namespace_of(other.pod) == policys_namespace;
}

bool port_matches(const field& port, const connection& asked) {
  if (port["protocol"].text("TCP") != asked.protocol) return false;
  if (!port["port"]) return true;
  if (port["endPort"]) return asked.port >= port["port"].number(0) && asked.port <= port["endPort"].number(0);
  if (!port["port"].value().is_string()) return asked.port == port["port"].number(0);
  const auto& called = asked.is_ingress ? asked.subject : asked.peer;
  for (const auto& container : field(called.pod, "")["spec"]["containers"].items()) {
    for (const auto& declared : container["ports"].items()) {
      const bool is_it =
          declared["name"].text() == port["port"].text() && declared["protocol"].text("TCP") == asked.protocol;
      if (is_it && declared["containerPort"].number(0) == asked.port) return true;
    }
  }
  return false;
}

bool has_type(const field& spec, bool is_ingress) {
  const auto types = spec["policyTypes"].texts();
  if (!types.empty()) return std::ranges::contains(types, is_ingress ? "Ingress" : "Egress");
  return is_ingress || !spec["egress"].items().empty();
}

bool allows(const std::vector<json::value>& policies, const connection& asked) {
  bool is_isolated = false;
  for (const auto& each : policies) {
    const auto spec = field(each, "")["spec"];
    if (namespace_of(each) != namespace_of(asked.subject.pod)) continue;
    if (!selects(spec["podSelector"], asked.subject.pod) || !has_type(spec, asked.is_ingress)) continue;
    is_isolated = true;
    for (const auto& rule : spec[asked.is_ingress ? "ingress" : "egress"].items()) {
      const auto peers = rule[asked.is_ingress ? "from" : "to"].items();
      const auto ports = rule["ports"].items();
      bool has_peer = peers.empty();
      bool has_port = ports.empty();
      for (const auto& peer : peers) has_peer = has_peer || peer_matches(peer, namespace_of(each), asked.peer);
      for (const auto& port : ports) has_port = has_port || port_matches(port, asked);
      if (has_peer && has_port) return true;
    }
  }
  return !is_isolated;
}

}  // namespace by_the_book

std::string one_of(const strings& choices) { return *rc::gen::resize(100, rc::gen::elementOf(choices)); }

std::string members(strings parts) {
  std::erase(parts, "");
  return join(parts, ",");
}

/// `"key":[...]` with up to `most` items, or nothing.
std::string any_list(std::string_view key, int most, const std::function<std::string()>& any_item) {
  const int count = *rc::gen::resize(100, rc::gen::inRange(-1, most + 1));
  strings items;
  for (int index = 0; index < count; ++index) items.push_back(any_item());
  return count < 0 ? "" : cat("\"", key, "\":[", join(items, ","), "]");
}

std::string any_labels() {
  return members({one_of({"", R"("x":"1")", R"("x":"2")"}), one_of({"", R"("y":"1")", R"("y":"")"})});
}

std::string any_expression() {
  return cat(R"({"key":")", one_of({"x", "y"}), R"(","operator":)",
             one_of({R"("In","values":["1"])", R"("In","values":["2",""])", R"("NotIn","values":["1"])",
                     R"("NotIn","values":["1",""])", R"("Exists")", R"("DoesNotExist")"}),
             "}");
}

std::string any_selector() {
  const auto labels = one_of({"", "", cat(R"("matchLabels":{)", any_labels(), "}")});
  return cat("{", members({labels, one_of({"", any_list("matchExpressions", 2, any_expression)})}), "}");
}

std::string any_peer() {
  const auto pods = R"("podSelector":)" + any_selector();
  const auto namespaces = R"("namespaceSelector":)" + any_selector();
  const auto block =
      one_of({R"("cidr":"0.0.0.0/0")", R"("cidr":"0.0.0.0/0","except":["10.0.0.0/8","198.51.100.1/32"])",
              R"("cidr":"10.0.0.0/8","except":["10.244.1.0/24"])", R"("cidr":"198.51.100.0/24")", R"("cidr":"::/0")"});
  return cat("{", one_of({pods, namespaces, members({pods, namespaces}), cat(R"("ipBlock":{)", block, "}")}), "}");
}

std::string any_port() {
  return cat("{",
             members({one_of({"", R"("protocol":"TCP")", R"("protocol":"UDP")", R"("protocol":"SCTP")"}),
                      one_of({"", R"("port":80)", R"("port":81,"endPort":82)", R"("port":"web")", R"("port":"dns")"})}),
             "}");
}

std::string any_rules(std::string_view key, std::string_view peers_key) {
  return any_list(key, 2, [peers_key] {
    return cat("{", members({any_list(peers_key, 2, any_peer), any_list("ports", 2, any_port)}), "}");
  });
}

json::value any_policy(std::string_view key) {
  const auto types = one_of(
      {"", R"("policyTypes":["Ingress"])", R"("policyTypes":["Egress"])", R"("policyTypes":["Egress","Ingress"])"});
  return policy(key, members({R"("podSelector":)" + any_selector(), types, any_rules("ingress", "from"),
                              any_rules("egress", "to")}));
}

std::string any_declared_ports() {
  return members({one_of({"", R"({"name":"web","containerPort":80})", R"({"name":"web","containerPort":83})"}),
                  one_of({"", R"({"name":"dns","containerPort":82,"protocol":"UDP"})", R"({"containerPort":81})"})});
}

/// Our pod comes first.
std::vector<by_the_book::end> any_ends(fed_index& cluster) {
  std::vector<by_the_book::end> ends;
  for (const auto* name : {"a", "b"}) {
    const auto namespace_object = object_named(name, "", any_labels());
    cluster.put("namespaces", namespace_object);
    for (const auto* prefix : {"10.250.0.", "10.244.1."}) {
      const auto address = cat(prefix, ends.size() + 1);
      const auto object = pod(cat(name, "/pod", ends.size()), "any", address, any_labels(), any_declared_ports());
      cluster.put("pods", object);
      ends.push_back({address, object, namespace_object});
    }
  }
  for (const auto* address : {"198.51.100.1", "198.51.100.2", "10.9.9.9"}) ends.push_back({.address = address});
  return ends;
}

}  // namespace

TEST_CASE("policies decide as a plain reading of the specification does, at the switch and in the runner") {
  constexpr std::array transports{std::pair("TCP", net::protocol::tcp), std::pair("UDP", net::protocol::udp),
                                  std::pair("ICMP", net::protocol::echo)};
  std::map<bool, int> verdicts_when_isolated;
  for_all([&] {
    fed_index cluster;
    network::packet_switch packets(cluster.index);
    packets.attach({.address = host("10.250.0.1"), .uid = "pod0", .name = "pod0", .namespace_name = "a"});
    const std::vector policies{any_policy("a/one"), any_policy("a/two"), any_policy("b/one")};
    cluster.put("networkpolicies", any_policy("a/gone"));
    cluster.put("networkpolicies", any_policy("a/one"));
    const auto ends = any_ends(cluster);
    cluster.list("networkpolicies", policies);

    const auto& applied = packets.find(host("10.250.0.1"))->policies.value();
    const auto compare = [&](const by_the_book::connection& asked, net::protocol transport) {
      const auto way = asked.is_ingress ? direction::ingress : direction::egress;
      const auto port = static_cast<std::uint16_t>(asked.port);
      const auto peer = at(asked.peer.address, 0).address();
      const bool expected = by_the_book::allows(policies, asked);
      RC_ASSERT(applied.allows(way, packets.party_at(net::number_of(peer)), transport, port) == expected);
      if (asked.peer.pod.is_null())
        RC_ASSERT(net::allows(applied.for_other_hosts(way), peer, transport, port) == expected);
      if (applied.isolates(way)) ++verdicts_when_isolated[expected];
    };
    for (const auto& peer : std::span(ends).subspan(1)) {
      for (const auto& [name, transport] : transports) {
        for (int port = 80; port <= 83; ++port) {
          compare({true, ends.front(), peer, name, port}, transport);
          compare({false, ends.front(), peer, name, port}, transport);
        }
      }
    }
  });
  CHECK(verdicts_when_isolated[true] > 1000);
  CHECK(verdicts_when_isolated[false] > 1000);
}

TEST_CASE("a policy that cannot be read allows nothing, and isolates all that it may have meant") {
  constexpr std::string_view series = R"(interlink_kubernetes_unreadable_objects_total{resource="networkpolicies"})";
  const auto before = metric_value(series);
  const auto effect_of = [](std::string_view spec) {
    fed_index cluster;
    cluster.put("pods", pod("a/p", "pool", "", R"("app":"p")"));
    cluster.put("networkpolicies", policy("a/odd", spec));
    const auto applied = cluster.index.policies_of(cluster.index.find_pod("a", "p", "p"));
    const auto is_open = [&](direction way) { return applied.allows(way, {host("10.9.9.9")}, net::protocol::tcp, 80); };
    return cat(is_open(direction::ingress) ? "open" : "closed", " ", is_open(direction::egress) ? "open" : "closed");
  };
  CHECK(effect_of(R"("podSelector":{},"ingress":[{},{"from":[{"newSelector":{}}]}])") == "closed open");
  CHECK(effect_of(R"("policyTypes":["Egress"],"egress":[{"to":[{"ipBlock":{"cidr":"all"}}]}])") == "open closed");
  CHECK(effect_of(R"("policyTypes":["Sideways"],"ingress":[{}],"egress":[{}])") == "closed closed");
  CHECK(effect_of(R"("podSelector":{"matchExpressions":[{"key":"n","operator":"Gt"}]},"ingress":[{}])") ==
        "closed open");
  CHECK(effect_of(R"("podSelector":{"matchLabels":{"app":"q"}},"ingress":7)") == "open open");
  CHECK(metric_value(series) == before + 5);
}

TEST_CASE("a namespace whose labels are not known matches no selector, not even a negative one") {
  fed_index cluster;
  const network::packet_switch packets(cluster.index);
  cluster.put("pods", pod("a/p", "pool", ""));
  cluster.put("pods", pod("b/caller", "worker1", "10.244.1.5"));
  cluster.put("networkpolicies", policy("a/p", R"("ingress":[{"from":[{"namespaceSelector":
    {"matchExpressions":[{"key":"untrusted","operator":"DoesNotExist"}]}}]}])"));
  const auto applied = cluster.index.policies_of(cluster.index.find_pod("a", "p", "p"));
  CHECK_FALSE(applied.allows(direction::ingress, packets.party_at(host("10.244.1.5")), net::protocol::tcp, 80));
  cluster.put("namespaces", object_named("b", ""));
  CHECK(applied.allows(direction::ingress, packets.party_at(host("10.244.1.5")), net::protocol::tcp, 80));
}

}  // namespace network_test
