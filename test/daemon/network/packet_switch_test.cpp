#include "daemon/network/packet_switch.hpp"

#include <set>

#include "common/util/stored.hpp"
#include "daemon/network/introductions.hpp"
#include "daemon/network/pod_settings.hpp"
#include "sample_cluster.hpp"

namespace network_test {
namespace {

using network::drop_cause;

const std::string p = "10.250.0.1";
const std::string q = "10.250.0.2";
const std::string near = "10.244.1.5";
const std::string far = "10.244.2.5";
const std::string web = "10.96.0.20";

std::string name_of(drop_cause cause) {
  constexpr std::array names{"malformed",      "wrong source", "policy unknown", "egress policy",
                             "ingress policy", "no route",     "no link"};
  return names.at(std::to_underlying(cause));
}

std::string name_of(const network::forwarding& decided) {
  if (!decided) return name_of(decided.error());
  if (decided->node != nullptr) return *decided->node;
  return cat(decided->is_admitted ? "admitted to " : "offered to ", text_of(decided->pod));
}

/// Our pods p and q have attached, `near` is on worker1 and `far` on worker2.
struct switched_cluster : fed_index {
  explicit switched_cluster(bool has_listed = true) : fed_index(has_listed) {
    put("namespaces", object_named("a", ""));
    put("nodes", node("worker1", "192.0.2.11", "10.244.1.0/24"));
    put("nodes", node("worker2", "192.0.2.12", "10.244.2.0/24"));
    put("nodes", node("pool", "192.0.2.2", "10.244.3.0/24", R"("type":"virtual-kubelet")"));
    put("pods", pod("a/near", "worker1", near, R"("app":"near")"));
    put("pods", pod("a/far", "worker2", far, R"("app":"far")"));
    put("services", service("a/web", web));
    for (const auto& [name, address] : {std::pair("p", p), std::pair("q", q)}) {
      // Its status does not show the address yet.
      put("pods", pod(cat("a/", name), "pool", "", cat(R"("app":")", name, "\"")));
      packets.attach({.address = host(address), .uid = name, .name = name, .namespace_name = "a"});
    }
  }

  std::string open(const std::string& bytes, const packet_link::opening& first = {}) const {
    constexpr std::array kinds{"cluster", "machine", "own pod", "refused"};
    const auto chosen = packets.route(*packets.find(host(p)), net::parse_packet(bytes).value(), first);
    if (!chosen) return name_of(chosen.error());
    return cat(kinds.at(std::to_underlying(chosen->kind)), " ", chosen->target.address().to_string(), ":",
               chosen->target.port());
  }
  std::string call(const std::string& address, std::uint16_t port = 80, const packet_link::opening& first = {}) const {
    return open(tcp(at(p, 40000), at(address, port)), first);
  }
  /// Where 64 flows to the Service go.
  std::set<std::string> spread(const packet_link::opening& first = {}) const {
    std::set<std::string> routes;
    for (std::uint16_t port = 40000; port < 40064; ++port) routes.insert(open(tcp(at(p, port), at(web, 80)), first));
    return routes;
  }
  std::string from_pod(const std::string& address, const std::string& bytes) const {
    return name_of(packets.forward_from_pod(*packets.find(host(address)), net::parse_packet(bytes).value()));
  }
  std::string from_agent(const std::string& name, const std::string& bytes) const {
    return name_of(packets.forward_from_agent(name, net::parse_packet(bytes).value()));
  }
  network::common_settings common(const strings& agents = {}, const std::string& configured_dns = "") {
    return network::common_settings_of(index, packets, host(configured_dns),
                                       [&](const std::string& name) { return std::ranges::contains(agents, name); });
  }
  packet_link::pod_settings settings() {
    return network::settings_without_ranges(packets.find(host(p))->policies.value(), common());
  }

  network::packet_switch packets{index};
};

std::set<std::string> routes_to(const strings& addresses) {
  std::set<std::string> routes;
  for (const auto& each : addresses) routes.insert(cat("cluster ", each, ":8080"));
  return routes;
}

}  // namespace

TEST_CASE("a flow goes to the cluster if its target is a pod or a node, and otherwise through the machine") {
  switched_cluster cluster;
  cluster.put("pods", pod("a/calico", "worker2", "172.16.9.9"));
  cluster.put("pods", pod("a/on-its-machine", "pool", "172.20.0.1"));
  for (const auto& target : strings{near, q, "10.250.7.7", "10.244.2.200", "192.0.2.11", "172.16.9.9"})
    CHECK(cluster.call(target) == cat("cluster ", target, ":80"));
  for (const auto& target : strings{"198.51.100.1", "172.16.9.10", "172.20.0.1", "192.0.2.2", "10.244.3.1"})
    CHECK(cluster.call(target) == cat("machine ", target, ":80"));
}

TEST_CASE("a packet goes to one of our pods or to its destination's node, and nowhere else") {
  switched_cluster cluster;
  const auto answer_to = [&](const std::string& target) {
    return cluster.from_pod(p, tcp(at(p, 80), at(target, 1234), TH_ACK));
  };
  CHECK(answer_to(far) == "worker2");
  CHECK(answer_to("192.0.2.11") == "worker1");
  CHECK(answer_to(q) == "admitted to " + q);
  CHECK(answer_to("10.250.7.7") == "no link");
  CHECK(answer_to("198.51.100.1") == "no route");
  CHECK(answer_to(web) == "no route");
  CHECK(cluster.from_agent("worker1", udp(at(near, 1), at(far, 1))) == "no route");
  cluster.packets.detach(host(q));
  CHECK(answer_to(q) == "no link");
}

TEST_CASE("neither a pod nor an agent can send under another's address") {
  switched_cluster cluster;
  CHECK(cluster.open(tcp(at(q, 1), at(near, 80))) == "wrong source");
  CHECK(cluster.from_pod(p, udp(at(near, 1), at(q, 1))) == "wrong source");
  for (const auto& own : strings{near, "192.0.2.11", "10.244.1.1"})
    CHECK(cluster.from_agent("worker1", udp(at(own, 1), at(p, 1))) == "admitted to " + p);
  cluster.put("pods", pod("a/claims-our-range", "worker1", q));
  for (const auto& others : strings{far, "192.0.2.12", q, web, "198.51.100.1"})
    CHECK(cluster.from_agent("worker1", udp(at(others, 1), at(p, 1))) == "wrong source");
}

TEST_CASE("a pod may send an ICMP error only about a packet to itself") {
  const switched_cluster cluster;
  const auto error_about = [](const std::string& destination) {
    const auto cause = udp(at(near, 1), at(destination, 9));
    return net::make_unreachable(net::parse_packet(cause).value(), net::unreachable::port);
  };
  CHECK(cluster.from_pod(p, error_about(p)) == "worker1");
  auto about_another = error_about(q);
  about_another.replace(12, 4, net::bytes_of(at(p, 0).address()));
  CHECK(cluster.from_pod(p, about_another) == "wrong source");
}

TEST_CASE("no flow begins before the policies have been listed, but answers pass") {
  switched_cluster cluster(false);
  CHECK(cluster.call(near) == "policy unknown");
  CHECK(cluster.from_pod(p, tcp(at(p, 1), at(near, 80))) == "policy unknown");
  CHECK(cluster.from_agent("worker1", tcp(at(near, 1), at(p, 80))) == "policy unknown");
  CHECK(cluster.from_agent("worker1", udp(at(near, 1), at(p, 80))) == "offered to " + p);
  CHECK(cluster.from_pod(p, tcp(at(p, 80), at(near, 1), TH_ACK)) == "worker1");
  cluster.list_nothing();
  CHECK(cluster.call(near) == cat("cluster ", near, ":80"));
}

TEST_CASE("a pod's policies are unknown until its own object is there, and hold after that has gone") {
  switched_cluster cluster;
  const std::string late = "10.250.0.3";
  const auto syn = tcp(at(near, 1), at(late, 80));
  cluster.packets.attach({.address = host(late), .uid = "late", .name = "late", .namespace_name = "a"});
  auto namesake = pod("a/late", "pool", "");
  namesake.at("metadata").at("uid") = "earlier";
  cluster.put("pods", namesake);
  CHECK(cluster.from_agent("worker1", syn) == "policy unknown");
  cluster.put("pods", pod("a/late", "pool", "", R"("app":"late")"));
  CHECK(cluster.from_agent("worker1", syn) == "admitted to " + late);
  cluster.erase("pods", "a/late");
  cluster.put("networkpolicies", policy("a/deny", R"("podSelector":{"matchLabels":{"app":"late"}})"));
  CHECK(cluster.from_agent("worker1", syn) == "ingress policy");
}

TEST_CASE("an isolated pod is admitted only what its policy allows, and offered what may be an answer") {
  switched_cluster cluster;
  cluster.put("networkpolicies", policy("a/p", R"("podSelector":{"matchLabels":{"app":"p"}},
    "ingress":[{"from":[{"podSelector":{"matchExpressions":[{"key":"app","operator":"In","values":["near"]}]}}]}])"));
  CHECK(cluster.from_agent("worker1", tcp(at(near, 1), at(p, 80))) == "admitted to " + p);
  CHECK(cluster.from_agent("worker1", tcp(at(near, 1), at(p, 80), TH_ACK)) == "offered to " + p);
  CHECK(cluster.from_agent("worker2", tcp(at(far, 1), at(p, 80))) == "ingress policy");
  CHECK(cluster.from_agent("worker2", tcp(at(far, 80), at(p, 1), TH_SYN | TH_ACK)) == "offered to " + p);
  CHECK(cluster.from_agent("worker2", udp(at(far, 1), at(p, 80))) == "offered to " + p);
  CHECK(cluster.from_pod(q, tcp(at(q, 1), at(p, 80))) == "ingress policy");

  cluster.put("pods", pod("a/q", "pool", "", R"("app":"near")"));
  CHECK(cluster.from_pod(q, tcp(at(q, 1), at(p, 80))) == "admitted to " + p);
  cluster.erase("networkpolicies", "a/p");
  CHECK(cluster.from_agent("worker2", tcp(at(far, 1), at(p, 80))) == "admitted to " + p);
}

TEST_CASE("an egress policy applies to the endpoint that a Service leads to, and never to the pod itself") {
  switched_cluster cluster;
  cluster.put("networkpolicies", policy("a/p", R"("podSelector":{},"policyTypes":["Egress"],
    "egress":[{"to":[{"podSelector":{"matchLabels":{"app":"near"}}}],"ports":[{"port":8080}]}])"));
  const auto call_with_endpoint = [&](const std::string& address) {
    cluster.put("endpointslices", slice("a/web-1", "web", {endpoint(address)}));
    return cluster.call(web);
  };
  CHECK(call_with_endpoint(near) == cat("cluster ", near, ":8080"));
  CHECK(call_with_endpoint(far) == "egress policy");
  CHECK(call_with_endpoint("198.51.100.1") == "egress policy");
  CHECK(call_with_endpoint(p) == cat("own pod ", p, ":8080"));
  CHECK(cluster.from_pod(p, tcp(at(p, 1), at(far, 8080))) == "egress policy");
  CHECK(cluster.from_pod(p, tcp(at(p, 80), at(far, 1), TH_SYN | TH_ACK)) == "worker2");
}

TEST_CASE("a Service leads to its ready endpoints, else to those that still serve, else nowhere") {
  switched_cluster cluster;
  const auto refused = cat("refused ", web, ":80");
  const auto unready = endpoint("10.244.1.6", R"("ready":false,"serving":false)");
  const auto draining = endpoint("10.244.1.7", R"("ready":false,"serving":true,"terminating":true)");
  CHECK(cluster.call(web) == refused);
  cluster.put("endpointslices", slice("a/web-1", "web", {endpoint(near), unready, draining}));
  cluster.put("endpointslices", slice("a/web-2", "web", {endpoint(far, R"("ready":true)")}));
  cluster.put("endpointslices", slice("b/web-1", "web", {endpoint(q)}));
  CHECK(cluster.spread() == routes_to({near, far}));
  CHECK(cluster.call(web, 81) == cat("refused ", web, ":81"));
  CHECK(cluster.call(web, 53) == cat("refused ", web, ":53"));
  CHECK(cluster.open(udp(at(p, 1), at(web, 53))).ends_with(":5353"));

  cluster.erase("endpointslices", "a/web-2");
  cluster.put("endpointslices", slice("a/web-1", "web", {unready, draining}));
  CHECK(cluster.spread() == routes_to({"10.244.1.7"}));
  cluster.put("endpointslices", slice("a/web-1", "web", {unready}));
  CHECK(cluster.call(web) == refused);
  cluster.put("endpointslices", slice("a/web-1", "web", {endpoint("198.51.100.1")}));
  CHECK(cluster.call(web) == "machine 198.51.100.1:8080");
}

TEST_CASE("a flow keeps its endpoint while that is ready, and a client keeps it within the Service's affinity") {
  switched_cluster cluster;
  cluster.put("endpointslices", slice("a/web-1", "web", {endpoint(near), endpoint(far)}));
  const auto both = routes_to({near, far});
  CHECK(cluster.spread({.previous = at(far, 8080), .is_same_flow = true}) == routes_to({far}));
  CHECK(cluster.spread({.previous = at(far, 8080)}) == both);
  CHECK(cluster.spread({.previous = at("198.51.100.1", 8080), .is_same_flow = true}) == both);

  cluster.put("services", service("a/web", web, R"("sessionAffinity":"ClientIP",
    "sessionAffinityConfig":{"clientIP":{"timeoutSeconds":10}})"));
  CHECK(cluster.spread().size() == 1);
  for (const auto& last : {near, far}) {
    CHECK(cluster.spread({.previous = at(last, 8080), .age_seconds = 9}) == routes_to({last}));
    CHECK(cluster.spread({.previous = at(last, 5353), .age_seconds = 9}) == routes_to({last}));
    CHECK(cluster.spread({.previous = at(last, 8080), .age_seconds = 10}) == both);
  }
}

TEST_CASE("a repeated opening gets the same endpoint, whatever their order and whichever other one goes") {
  switched_cluster cluster;
  strings endpoints;
  for (int number = 10; number < 20; ++number) endpoints.push_back(endpoint(cat("10.244.1.", number)));
  cluster.put("endpointslices", slice("a/web-1", "web", endpoints));
  const auto first = cluster.call(web);
  std::ranges::reverse(endpoints);
  endpoints.erase(endpoints.begin() + (first.contains(".19:") ? 1 : 0));
  cluster.put("endpointslices", slice("a/web-1", "web", endpoints));
  CHECK(cluster.call(web) == first);
}

TEST_CASE("a Service with a local traffic policy leads only to the pool's pods") {
  switched_cluster cluster;
  cluster.put("services", service("a/web", web, R"("internalTrafficPolicy":"Local")"));
  cluster.put("endpointslices", slice("a/web-1", "web", {endpoint(near, "", "worker1")}));
  CHECK(cluster.call(web).starts_with("refused"));
  cluster.put("endpointslices", slice("a/web-2", "web", {endpoint(q, "", "pool")}));
  CHECK(cluster.spread() == routes_to({q}));
}

TEST_CASE("pods wait while the cluster's DNS has endpoints that no agent leads to") {
  switched_cluster cluster;
  CHECK(cluster.settings().cluster_dns.empty());
  cluster.put("services", service("kube-system/kube-dns", "10.96.0.10"));
  CHECK(cluster.settings().cluster_dns == "10.96.0.10");
  CHECK(cluster.common().not_ready.empty());
  cluster.put("endpointslices", slice("kube-system/dns", "kube-dns", {endpoint(near), endpoint(far)}));
  CHECK(cluster.common({"another"}).not_ready.ends_with("worker1, worker2"));
  CHECK(cluster.common({"worker2"}).not_ready.empty());
  CHECK(cluster.common({}, "198.51.100.53").not_ready.empty());
}

TEST_CASE("an isolated pod may resolve names only if its policy lets it ask the cluster's DNS") {
  switched_cluster cluster;
  cluster.put("services", service("kube-system/kube-dns", "10.96.0.10"));
  cluster.put("endpointslices", slice("kube-system/dns", "kube-dns", {endpoint(near)}));
  CHECK(cluster.settings().may_resolve);
  cluster.put("networkpolicies", policy("a/p", R"("podSelector":{},
    "egress":[{"to":[{"podSelector":{"matchLabels":{"app":"dns"}}}],"ports":[{"protocol":"UDP","port":5353}]}])"));
  CHECK_FALSE(cluster.settings().may_resolve);
  const auto before = cluster.common();
  cluster.put("pods", pod("a/near", "worker1", near, R"("app":"dns")"));
  CHECK(cluster.common() != before);
  CHECK(cluster.settings().may_resolve);
}

TEST_CASE("a change concerns the settings of only the pods that it bears on") {
  switched_cluster cluster;
  const auto before = cluster.common();
  cluster.packets.take_changed_pods();
  cluster.put("endpointslices", slice("a/web-1", "web", {endpoint(near)}));
  cluster.put("pods", pod("a/new", "worker1", "10.244.1.77"));
  cluster.put("networkpolicies", policy("b/deny", R"("podSelector":{})"));
  CHECK(cluster.common() == before);
  CHECK(cluster.packets.take_changed_pods().empty());
  cluster.put("pods", pod("a/q", "pool", "", R"("app":"renamed")"));
  CHECK(cluster.packets.take_changed_pods() == std::unordered_set{host(q)});
}

TEST_CASE("settings that are too long for a message allow nothing, and say so") {
  const std::vector<net::rule> rules(200'000, {.peers = {{.cidr = "198.51.100.0/24"}}});
  const auto text = network::encode_settings({.egress = rules}, {"10.250.0.0/16"});
  const auto sent = stored::decode<packet_link::pod_settings>(text).value();
  CHECK(sent.egress == net::allow_list(std::in_place));
  CHECK_FALSE(sent.ingress);
  CHECK(sent.not_ready.contains("NetworkPolicies"));
}

TEST_CASE("an introduction reaches only another attached pod, under its sender's address") {
  const switched_cluster cluster;
  const auto relay = [&](const std::string& receiver, std::size_t size = 3) {
    const packet_link::introduction offer{receiver, "172.20.0.1", 4000, std::string(size, 'c')};
    return network::relay_introduction(cluster.packets, host(p), stored::encode(offer));
  };
  CHECK(relay(q).value().receiver == host(q));
  CHECK(relay(q).value().payload == stored::encode(packet_link::introduction{p, "172.20.0.1", 4000, "ccc"}));
  for (const auto& receiver : strings{p, near, "10.250.7.7", "q", ""}) CHECK_FALSE(relay(receiver));
  CHECK_FALSE(relay(q, packet_link::max_introduction));
  CHECK_FALSE(network::relay_introduction(cluster.packets, host(p), "[1]"));
}

TEST_CASE("a pod may make a burst of introductions, and then keeps a pace") {
  using allowance = network::introduction_allowance;
  allowance introductions;
  const auto taken_at = [&introductions](instant now) {
    int taken = 0;
    while (introductions.take(now)) ++taken;
    return taken;
  };
  CHECK(taken_at(instant(1h)) == allowance::burst);
  CHECK(taken_at(instant(1h + (3 * allowance::spacing))) == 3);
  CHECK(taken_at(instant(2h)) == allowance::burst);
}

}  // namespace network_test
