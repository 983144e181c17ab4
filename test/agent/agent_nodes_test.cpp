#include "agent/node_cache.hpp"
#include "support/property.hpp"

using namespace interlink;

namespace {

json::value pool_node_with_text(std::string_view name, std::string_view annotation) {
  const json::object annotations{{"htcondor-job.vk.io/pod-network", annotation}};
  return json::object{{"metadata", json::object{{"name", name}, {"annotations", annotations}}}};
}

json::value pool_node(std::string_view name, const json::object& changes = {}) {
  json::object annotation{
      {"version", 1}, {"range", "10.250.0.0/16"}, {"url", "https://ap:8443"}, {"certificate", "PEM"}};
  for (const auto& [key, value] : changes) annotation[key] = value;
  return pool_node_with_text(name, to_text(annotation));
}

result<agent::pool> pool_with(const json::object& changes) {
  const auto node = pool_node("pool", changes);
  return agent::read_pool(field(node, ""));
}

result<agent::own_node> own_node_from(std::string_view text) {
  const auto node = parse_json(text).value();
  return agent::read_own_node(field(node, ""));
}

void list_nodes(const k8s_client::watcher& listener, const std::vector<json::value>& nodes, bool has_skipped = false) {
  listener.on_list_begin();
  for (const auto& each : nodes) listener.on_object(field(each, ""), true);
  listener.on_list_end(has_skipped);
}

}  // namespace

TEST_CASE("a pool is read from its Node's annotation, which may have keys of later releases") {
  const auto pool = pool_with({{"authorities", "CA"}, {"later", true}}).value();
  CHECK(pool.name == "pool");
  CHECK(pool.range.text() == "10.250.0.0/16");
  CHECK(http_client::authority(pool.target.url) == "ap:8443");
  CHECK(pool.target.certificate == "PEM");
  CHECK(pool.target.authorities == "CA");
  CHECK(pool_with({{"url", "https://ap"}}).value().target.url.port == 443);
}

TEST_CASE("an annotation that the agent must not follow is refused by its key") {
  CHECK(pool_with({{"version", 2}, {"range", 7}}).error().kind == fault::newer_format);
  const std::vector<std::pair<std::string, json::value>> faults{{"version", nullptr},      {"version", "1"},
                                                                {"range", nullptr},        {"range", "fd00::/64"},
                                                                {"range", "0.0.0.0/0"},    {"range", "128.0.0.0/1"},
                                                                {"range", "127.0.0.0/8"},  {"range", "224.0.0.0/8"},
                                                                {"url", "http://ap:8443"}, {"url", "ap"},
                                                                {"certificate", 7}};
  for (const auto& [key, value] : faults) {
    const auto pool = pool_with({{key, value}});
    REQUIRE_FALSE(pool);
    CHECK(pool.error().message.contains(key));
  }
}

TEST_CASE("a damaged annotation is refused, or gives a pool with TLS and a narrow range") {
  const auto intact = pool_node("pool");
  const auto text = field(intact, "")["metadata"]["annotations"][packet_link::pool_annotation].text();
  for_all(
      [&](std::uint8_t offset, char value) {
        auto damaged = text;
        damaged[offset % damaged.size()] = value;
        const auto node = pool_node_with_text("pool", damaged);
        const auto pool = agent::read_pool(field(node, ""));
        if (pool) RC_ASSERT(pool->target.url.secure && pool->range.prefix >= 8);
      },
      1000);
}

TEST_CASE("the agent's own Node gives its first InternalIP of IPv4, its addresses and its podCIDRs") {
  const auto node = own_node_from(R"({"spec": {"podCIDRs": ["fd01::/64", "10.244.1.0/24"]}, "status": {"addresses": [
      {"type": "Hostname", "address": "a"}, {"type": "ExternalIP", "address": "198.51.100.1"},
      {"type": "InternalIP", "address": "fd00::1"}, {"type": "InternalIP", "address": "192.0.2.1"},
      {"type": "InternalIP", "address": "192.0.2.2"}]}})")
                        .value();
  CHECK(node.internal_ip.to_string() == "192.0.2.1");
  strings ranges;
  for (const auto& each : node.ranges) ranges.push_back(each.text());
  CHECK(ranges == strings{"198.51.100.1/32", "192.0.2.1/32", "192.0.2.2/32", "10.244.1.0/24"});
  CHECK_FALSE(own_node_from(R"({"status": {"addresses": [{"type": "InternalIP", "address": "fd00::1"}]}})"));
}

TEST_CASE("the agent forgets a pool only when it is sure that its Node has gone") {
  agent::node_cache nodes([] {});
  const auto pools = nodes.pool_watcher();
  list_nodes(pools, {pool_node("a"), pool_node("b"), pool_node("c")});
  CHECK_FALSE(nodes.has_listed());
  list_nodes(nodes.own_node_watcher(), {});
  CHECK(nodes.has_listed());
  CHECK_FALSE(nodes.own());

  const auto newer = pool_node("a", {{"version", 2}});
  pools.on_object(field(newer, ""), false);
  CHECK(nodes.pools().contains("a"));
  CHECK(nodes.unreadable_pools().contains("a"));

  list_nodes(pools, {}, true);
  CHECK(nodes.pools().size() == 3);
  list_nodes(pools, {pool_node("b"), pool_node("c")});
  CHECK(nodes.pools().size() == 2);
  CHECK(nodes.unreadable_pools().empty());

  const auto deleted = pool_node("b");
  pools.on_deletion(field(deleted, ""));
  CHECK(nodes.pools().size() == 1);
  CHECK(nodes.pools().contains("c"));
}
