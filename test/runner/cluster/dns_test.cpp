#include "runner/cluster/dns.hpp"

#include "support/property.hpp"

using namespace interlink;

namespace {

std::string dns_query_for(std::string_view name, char id = 1) {
  std::string query{0, id, 1, 0, 0, 1, 0, 0, 0, 0, 0, 0};
  for (const auto& label : split(name, ".")) query += static_cast<char>(label.size()) + label;
  return query + std::string{0, 0, 1, 0, 1};
}

}  // namespace

TEST_CASE("the cluster's DNS gets its domain and its addresses, and the machine's resolver the rest") {
  const cluster::dns_split names("Cluster.Local", {});
  const std::vector ranges{net::ipv4_range::parse("10.244.0.0/16").value()};
  for (const auto* name : {"db.team.SVC.cluster.local", "cluster.local", "3.1.244.10.in-addr.arpa"})
    CHECK(names.is_for_cluster(dns_query_for(name), ranges));
  for (const auto* name :
       {"store.example.org", "mycluster.local", "cluster.local.example.org", "1.2.0.192.in-addr.arpa", ""})
    CHECK(!names.is_for_cluster(dns_query_for(name), ranges));
  CHECK(names.is_for_cluster("no query", ranges));
}

TEST_CASE("a query that is repeated goes to the machine's next name server") {
  const auto first = net::parse_address("192.0.2.1").value();
  const auto second = net::parse_address("192.0.2.2").value();
  cluster::dns_split names("cluster.local", {first, second});
  CHECK(names.server_for(dns_query_for("a.example", 1)) == first);
  CHECK(names.server_for(dns_query_for("a.example", 2)) == first);
  CHECK(names.server_for(dns_query_for("a.example", 1)) == second);
  CHECK(names.server_for(dns_query_for("a.example", 2)) == second);
}

TEST_CASE("a query gives its name back, and none if it is cut within it") {
  for_all([](std::uint8_t cut) {
    const auto label =
        rc::gen::resize(20, rc::gen::nonEmpty(rc::gen::container<std::string>(rc::gen::inRange('a', 'z'))));
    const auto name = join(*rc::gen::container<strings>(label), ".");
    const auto query = dns_query_for(name);
    RC_ASSERT(cluster::queried_name(query) == name);
    constexpr std::size_t type_and_class = 4;
    RC_ASSERT(!cluster::queried_name(query.substr(0, cut % (query.size() - type_and_class))));
  });
}
