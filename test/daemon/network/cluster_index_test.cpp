#include <malloc.h>

#include "daemon/network/endpoints.hpp"
#include "daemon/network/overlaps.hpp"
#include "daemon/network/pod_settings.hpp"
#include "sample_cluster.hpp"
#include "support/metric_value.hpp"

namespace network_test {
namespace {

const strings few_addresses{"10.244.1.5", "10.244.2.5", "172.16.0.1", "172.16.1.1", "10.96.0.1", "192.0.2.11"};

int any_below(int count) { return *rc::gen::resize(100, rc::gen::inRange(0, count)); }

/// No two of a resource have one address, since then either might be found.
json::value any_object(std::string_view resource, int number) {
  const int index = number + (3 * any_below(2));
  const auto& address = few_addresses.at(static_cast<std::size_t>(index));
  if (resource == "nodes")
    return node(cat("n", number), address, any_below(2) == 0 ? "" : cat("10.244.", number, ".0/24"));
  const auto key = cat("a/n", number);
  if (resource == "pods") return pod(key, cat("n", any_below(3)), address);
  if (resource == "services") return service(key, address);
  return slice(key, cat("n", any_below(3)), {endpoint(address)});
}

/// All that the switch can learn from it about those addresses.
std::string describe(network::cluster_index& index) {
  auto text = cat(join(*index.ranges(), " "), "; ", join(index.real_nodes(), " "));
  for (const auto& address : few_addresses) {
    text += cat("\n", address, index.shows(host(address)) ? " is shown" : "");
    if (const auto* const name = index.node_of(host(address))) text += " on " + *name;
    const auto* const found = index.service_at(host(address));
    if (found == nullptr) continue;
    auto backends = network::backends_of(index, *found, net::protocol::tcp, 80);
    std::ranges::sort(backends);
    for (const auto& each : backends) text += cat(" ", found->key, " to ", text_of(each.address));
  }
  return text;
}

std::string numbered_address(int number) { return text_of(host("10.128.0.1") + static_cast<std::uint32_t>(number)); }

/// Ten endpoints from that one on, of which the first may be unready.
json::value slice_from(int first, bool is_ready) {
  strings endpoints;
  for (int number = first; number < first + 10; ++number) {
    const auto* const conditions = number == first && !is_ready ? R"("ready":false)" : R"("ready":true)";
    endpoints.push_back(endpoint(numbered_address(number), conditions, cat("node-", number / 100)));
  }
  return slice(cat("team/web-", first), "web", endpoints);
}

/// That many pods, each an endpoint of one Service, with a node for every hundred.
void fill(fed_index& cluster, int pods) {
  cluster.put("services", service("team/web", "10.96.0.20"));
  for (int number = 0; number < pods; ++number) {
    const auto name = cat("worker-of-a-large-analysis-", number);
    const auto labels =
        cat(R"("app.kubernetes.io/name":"analysis","app.kubernetes.io/component":"worker",)",
            R"("controller-revision-hash":"7d9f8c6b5","statefulset.kubernetes.io/pod-name":")", name, "\"");
    const auto node_name = cat("node-", number / 100);
    cluster.put("pods", pod("team/" + name, node_name, numbered_address(number), labels,
                            R"({"name":"web","containerPort":8080})"));
    if (number % 10 == 0) cluster.put("endpointslices", slice_from(number, true));
    if (number % 100 == 0) cluster.put("nodes", node(node_name, cat("192.0.2.", 1 + (number / 100)), ""));
  }
}

}  // namespace

TEST_CASE("after any events and lists, the index is that of one list of the objects that are left") {
  for_all([] {
    constexpr std::array resources{"pods", "nodes", "services", "endpointslices"};
    fed_index followed;
    std::map<std::string, std::map<std::string, json::value>> truth;
    const auto list_into = [&truth](fed_index& cluster, const std::string& resource) {
      std::vector<json::value> objects;
      for (const auto& [key, object] : truth[resource]) objects.push_back(object);
      cluster.list(resource, objects);
    };
    for (int steps = any_below(40); steps > 0; --steps) {
      const std::string resource = resources.at(static_cast<std::size_t>(any_below(4)));
      const auto object = any_object(resource, any_below(3));
      const auto key = network::object_key(field(object, ""));
      const bool is_deleted = any_below(3) == 0;
      truth[resource][key] = object;
      if (is_deleted) truth[resource].erase(key);
      const bool watch_has_missed_it = any_below(3) == 0;
      if (watch_has_missed_it) {
        list_into(followed, resource);
      } else if (is_deleted) {
        followed.erase(resource, key);
      } else {
        followed.put(resource, object);
      }
      if (any_below(2) == 0) followed.index.ranges();
    }
    fed_index fresh;
    for (const auto* resource : resources) list_into(fresh, resource);
    RC_ASSERT(describe(followed.index) == describe(fresh.index));
  });
}

TEST_CASE("a list that brings nothing new changes nothing") {
  fed_index cluster;
  const std::vector pods{pod("a/near", "worker1", "10.244.1.5")};
  cluster.list("pods", pods);
  int changes = 0;
  const auto counting = cluster.index.on_change.subscribe([&changes] { ++changes; });
  cluster.list("pods", pods);
  CHECK(changes == 0);
  cluster.list("pods", {});
  CHECK(changes == 1);
}

TEST_CASE("the index is complete without ServiceCIDRs, and not without any other resource") {
  fed_index cluster(false);
  for (const auto* resource : {"pods", "namespaces", "nodes", "services", "endpointslices", "networkpolicies"}) {
    CHECK_FALSE(cluster.index.has_listed());
    cluster.list(resource, {});
  }
  CHECK(cluster.index.has_listed());
}

TEST_CASE("a pod holds no address once it has finished, with hostNetwork, or if it cannot be read") {
  constexpr std::string_view series = R"(interlink_kubernetes_unreadable_objects_total{resource="pods"})";
  const auto before = metric_value(series);
  const auto holds_it_with = [](std::string_view section, std::string_view key, json::value value) {
    fed_index cluster;
    auto object = pod("a/near", "worker1", "10.244.1.5");
    cluster.put("pods", object);
    object.at(section).as_object()[key] = std::move(value);
    cluster.put("pods", object);
    return cluster.index.shows(host("10.244.1.5"));
  };
  CHECK(holds_it_with("status", "podIPs", parse_json(R"([{"ip":"fd00::5"},{"ip":"10.244.1.5"}])").value()));
  CHECK_FALSE(holds_it_with("status", "phase", "Succeeded"));
  CHECK_FALSE(holds_it_with("status", "phase", "Failed"));
  CHECK_FALSE(holds_it_with("spec", "hostNetwork", true));
  CHECK_FALSE(holds_it_with("metadata", "labels", 7));
  CHECK(metric_value(series) == before + 1);
}

TEST_CASE("an address that two pods show is the newer one's") {
  fed_index cluster;
  for (const auto* year : {"2021", "2022", "2020"}) {
    auto object = pod(cat("a/of-", year), year, "172.16.0.1");
    object.at("metadata").as_object()["creationTimestamp"] = cat(year, "-01-01T00:00:00Z");
    cluster.put("pods", object);
  }
  CHECK(*cluster.index.node_of(host("172.16.0.1")) == "2022");
}

TEST_CASE("the ranges are those that are declared, and the /24 around each other pod and Service") {
  fed_index cluster;
  cluster.put("nodes", node("worker1", "192.0.2.11", "10.244.1.0/26"));
  cluster.put("nodes", node("interlink", "192.0.2.99", "10.244.9.0/24", R"("type":"virtual-kubelet")"));
  cluster.put("servicecidrs", object_named("kubernetes", R"("spec":{"cidrs":["10.96.0.0/16","fd00::/108"]})"));
  cluster.put("services", service("a/web", "10.96.0.20"));
  cluster.put("pods", pod("a/near", "worker1", "10.244.1.5"));
  cluster.put("pods", pod("a/calico", "worker1", "172.16.9.9"));
  cluster.put("pods", pod("a/on-its-machine", "pool", "172.20.0.1"));
  const auto ranges = cluster.index.ranges();
  CHECK(*ranges == strings{"10.96.0.0/16", "10.244.1.0/26", "10.250.0.0/16", "172.16.9.0/24", "192.0.2.11/32"});

  cluster.put("pods", pod("a/neighbour", "worker1", "172.16.9.10"));
  cluster.erase("pods", "a/calico");
  CHECK(cluster.index.ranges() == ranges);
  cluster.erase("pods", "a/neighbour");
  CHECK_FALSE(std::ranges::contains(*cluster.index.ranges(), "172.16.9.0/24"));
}

TEST_CASE("too many ranges are widened, and still have every address") {
  network::cluster_ranges ranges;
  std::vector<std::uint32_t> nodes;
  for (std::uint32_t number = 0; number < network::max_cluster_ranges + 100; ++number) {
    nodes.push_back(host("10.0.0.1") + (number * 4));
    ranges.add_range({.first = nodes.back()});
  }
  std::vector<net::ipv4_range> sent;
  for (const auto& each : *ranges.current()) sent.push_back(net::ipv4_range::parse(each).value());
  CHECK(sent.size() <= network::max_cluster_ranges);
  CHECK(std::ranges::all_of(nodes,
                            [&](std::uint32_t each) { return net::contains(sent, net::address_from_number(each)); }));
}

TEST_CASE("each thing that has addresses of the range is named once") {
  network::overlap_finder finder(net::ipv4_range::parse("10.250.0.0/16").value(), "pool");
  const auto pool_named = [](std::string_view name) {
    auto object = node(name, "10.250.0.9", "10.250.9.0/24", cat("\"", packet_link::pool_label, R"(":"true")"));
    object.at("metadata").as_object()["annotations"] =
        json::object{{packet_link::pool_annotation, R"({"range":"10.248.0.0/14"})"}};
    return object;
  };
  for (const auto& each : {node("apart", "192.0.2.11", "10.244.1.0/24"), node("within", "10.250.3.3", "10.250.4.0/24"),
                           pool_named("pool"), pool_named("second")})
    finder.add_node(field(each, ""));
  const auto cidr = object_named("wide", R"("spec":{"cidrs":["10.0.0.0/8"]})");
  finder.add_service_cidr(field(cidr, ""));
  finder.add_host("::1", "this machine");
  finder.add_machine("<10.250.1.1:9618?addrs=10.250.1.1-9618+10.250.1.2-9618&CCBID=10.250.1.3:9618#1&noUDP>", "exec1");
  CHECK(finder.found() == strings{"10.0.0.0/8 (the ServiceCIDR wide)", "10.248.0.0/14 (the pool second)",
                                  "10.250.1.1 (the pool's machine exec1)", "10.250.1.2 (the pool's machine exec1)",
                                  "10.250.3.3 (the node within)", "10.250.4.0/24 (the podCIDR of within)"});
}

// A measurement, which runs only when it is named: test-daemon-network '[measurement]'
TEST_CASE("the index's memory, and what a change of one endpoint costs", "[.][measurement]") {
  constexpr int changes = 2000;
  for (const int pods : {10, 10'000}) {
    const auto heap_in_use = [] { return mallinfo2().uordblks + mallinfo2().hblkhd; };
    const auto heap_before = heap_in_use();
    fed_index cluster;
    const network::packet_switch packets(cluster.index);
    fill(cluster, pods);
    const auto has_agent = [](const std::string& /*node*/) { return true; };
    const auto common = network::common_settings_of(cluster.index, packets, 0, has_agent);
    const auto heap = heap_in_use() - heap_before;

    const std::array versions{slice_from(0, false), slice_from(0, true)};
    int changes_of_settings = 0;
    const auto began = steady_now();
    for (std::size_t count = 0; count < changes; ++count) {
      cluster.put("endpointslices", versions.at(count % 2));
      if (network::common_settings_of(cluster.index, packets, 0, has_agent) != common) ++changes_of_settings;
    }
    const auto taken = (steady_now() - began) / changes;
    CHECK(changes_of_settings == 0);
    std::cout << pods << " pods and endpoints: " << heap / 1024 << " KiB, " << taken / 1ns << " ns for a change\n";
  }
}

}  // namespace network_test
