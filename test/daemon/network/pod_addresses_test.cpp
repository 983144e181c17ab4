#include <set>

#include "daemon/config/load.hpp"
#include "daemon/network/addresses.hpp"
#include "daemon/planner/planner.hpp"
#include "sample_cluster.hpp"

namespace network_test {
namespace {

/// 10.250.0.1 to 10.250.0.6.
struct small_range {
  network::address_allocator make_allocator() {
    return {
        net::ipv4_range::parse("10.250.0.0/29").value(),
        {.is_recorded = [this](const std::string& uid,
                               std::uint32_t address) { return records.contains(uid) && records.at(uid) == address; },
         .is_shown = [this](std::uint32_t address) { return shown.contains(address); }}};
  }

  std::string create(const std::string& uid) {
    const auto reservation = addresses.allocate(uid);
    if (!reservation) return "none";
    records[uid] = *reservation;
    return text_of(*reservation);
  }

  void restart() {
    const auto last = addresses.last();
    addresses = make_allocator();
    addresses.continue_after(last);
    for (const auto& [uid, address] : records) addresses.restore(uid, address);
  }

  std::map<std::string, std::uint32_t> records;
  std::set<std::uint32_t> shown;
  network::address_allocator addresses = make_allocator();
};

result<config::loaded> config_with(std::string_view network) {
  return config::parse(cat("Kubernetes: {Kubeconfig: k}\nLink: {Port: 8443}\nNetwork: {", network, "}"), "c.yaml");
}

plan::pod_plan plan_with(std::string_view spec, plan::pod_origin origin = plan::pod_origin::node) {
  const auto request = parse_json(cat(R"({"pod":{"metadata":{"uid":"u","name":"n","namespace":"a"},"spec":{)", spec,
                                      R"(,"containers":[{"name":"main","image":"img",
    "ports":[{"containerPort":80},{"containerPort":81,"hostPort":8081}]}]}}})"));
  const auto config = config_with("PodCIDR: 10.250.0.0/16, ClusterDomain: Site.Test.").value().values;
  return plan::plan_pod(request.value(), config, 0, origin).value().plan;
}

}  // namespace

TEST_CASE("addresses are given in turn, so a freed one comes back last, also after a restart") {
  small_range range;
  CHECK(range.create("a") == "10.250.0.1");
  CHECK(range.create("b") == "10.250.0.2");
  range.records.clear();
  range.restart();
  range.shown = {host("10.250.0.4")};
  strings given;
  for (const auto* uid : {"c", "d", "e", "f", "g", "h"}) given.push_back(range.create(uid));
  CHECK(given == strings{"10.250.0.3", "10.250.0.5", "10.250.0.6", "10.250.0.1", "10.250.0.2", "none"});
}

TEST_CASE("a cursor from another range leads to the first address") {
  for (const auto* last : {"10.1.0.1", "10.250.0.7", "172.16.0.1"}) {
    small_range range;
    range.addresses.continue_after(host(last));
    CHECK(range.create("a") == "10.250.0.1");
  }
}

TEST_CASE("no address is given twice, and none is lost") {
  for_all([] {
    small_range range;
    std::map<std::string, network::address_reservation> starting;
    for (const auto step :
         *rc::gen::container<std::vector<unsigned>>(rc::gen::resize(100, rc::gen::inRange(0U, 80U)))) {
      const auto uid = cat(step / 8);
      const auto action = step % 8;
      if (action < 3 && !range.records.contains(uid)) {
        starting.erase(uid);
        std::set<std::uint32_t> held;
        for (const auto& [other, address] : range.records) held.insert(address);
        for (const auto& [other, reservation] : starting) held.insert(*reservation);
        const auto reservation = range.addresses.allocate(uid);
        RC_ASSERT((reservation == nullptr) == (held.size() == 6));
        if (!reservation) continue;
        RC_ASSERT(!held.contains(*reservation));
        RC_ASSERT((*reservation >= host("10.250.0.1") && *reservation <= host("10.250.0.6")));
        starting[uid] = reservation;
      }
      if (action < 2 && starting.contains(uid)) range.records[uid] = *starting.at(uid);
      if (action < 2 || action == 3) starting.erase(uid);
      if (action == 4) range.records.erase(uid);
      if (action == 5) range.addresses.forget_released();
      if (action == 6) {
        starting.clear();
        range.restart();
      }
    }
  });
}

TEST_CASE("Network.PodCIDR is a usable IPv4 range, for a node with a link") {
  const auto read = config_with("PodCIDR: 10.250.0.0/16, ClusterDNS: 10.96.0.10").value().values.network;
  CHECK(strings{read.pod_cidr, read.cluster_dns, read.cluster_domain} ==
        strings{"10.250.0.0/16", "10.96.0.10", "cluster.local"});
  for (const std::string_view keys :
       {"PodCIDR: 10.250.0.0", "PodCIDR: 10.250.0.1/16", "PodCIDR: 10.250.0.0/31", "PodCIDR: 10.0.0.0/7",
        "PodCIDR: 'fd00::/64'", "PodCIDR: 127.1.0.0/16", "PodCIDR: 169.0.0.0/8", "PodCIDR: 240.0.0.0/16",
        "ClusterDNS: kube-dns", "ClusterDNS: 127.0.0.1", "ClusterDomain: a b"}) {
    INFO(keys);
    const auto loaded = config_with(keys);
    REQUIRE_FALSE(loaded);
    CHECK(loaded.error().message.contains(cat("Network.", keys.substr(0, keys.find(':')))));
  }
  CHECK_FALSE(config::parse("Link: {Port: 8443}\nNetwork: {PodCIDR: 10.250.0.0/16}", "c.yaml"));
  CHECK_FALSE(config::parse("Kubernetes: {Kubeconfig: k}\nNetwork: {PodCIDR: 10.250.0.0/16}", "c.yaml"));
}

TEST_CASE("a node's pod on its own network joins the cluster's, and opens only its hostPorts on the machine") {
  const auto planned = plan_with(R"("subdomain":"ranks")");
  CHECK(planned.version == 2);
  CHECK(planned.full_hostname == "n.ranks.a.svc.site.test");
  const auto& own = planned.network.value();
  CHECK(own.is_required);
  CHECK(own.ports == std::vector<k8s::port_mapping>{{{8081, false}, 81, ""}});
  const auto& joined = own.cluster.value();
  CHECK((joined.domain == "site.test" && joined.namespace_name == "a" && joined.asks_cluster_dns));
  CHECK_FALSE(plan_with(R"("dnsPolicy":"Default")").network.value().cluster.value().asks_cluster_dns);
}

TEST_CASE("interLink's pods and those on the machine's network stay outside the cluster's") {
  const auto interlinks = plan_with(R"("dnsPolicy":"ClusterFirst")", plan::pod_origin::interlink);
  CHECK((interlinks.version == 1 && plan::cluster_network_of(interlinks) == nullptr));
  const auto on_machine = plan_with(R"("hostNetwork":true,"dnsPolicy":"ClusterFirstWithHostNet")");
  CHECK((on_machine.version == 1 && !on_machine.network));
  CHECK(join(on_machine.notices, "\n").contains("ClusterFirstWithHostNet"));
}

}  // namespace network_test
