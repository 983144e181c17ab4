#include "daemon/frontends/kubelet/node/registration.hpp"

#include "support/fake_api_server.hpp"
#include "support/property.hpp"
#include "support/run_until.hpp"

using namespace interlink;

namespace {

constexpr auto lease_path = "/apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases/pool";
constexpr auto node_path = "/api/v1/nodes/pool";
constexpr timestamp lease_noon = 1'800'000'000 * one_second;

json::value lease_of(std::string_view holder, std::string_view version = "1") {
  const json::object spec{
      {"holderIdentity", holder}, {"leaseDurationSeconds", 40}, {"renewTime", format_time(lease_noon)}};
  return json::object{{"metadata", json::object{{"resourceVersion", version}}}, {"spec", spec}};
}

struct recording_backend final : kubelet::node_backend {
  task<capacity::description> describe_pool() override { co_return capacity::description{.object = json::object()}; }
  void set_lease_holder(pods::lease_holder found) override { holder = found; }
  [[nodiscard]] bool is_leaving() const override { return leaves; }
  task<result<>> remove_jobs_of(std::string instance) override {
    removed.push_back(std::move(instance));
    co_return result<>();
  }

  pods::lease_holder holder = pods::lease_holder::unread;
  bool leaves = false;
  strings removed;
};

config::settings config_of_a_node() {
  config::settings config;
  config.node.name = "pool";
  config.kubernetes.emplace();
  return config;
}

struct registering_daemon {
  config::settings config = config_of_a_node();
  fake_api_server api;
  recording_backend backend;
  kubelet::registration node{config, api, backend, "new"};
};

}  // namespace

TEST_CASE("a Lease is created, renewed, and owned by its Node") {
  fake_api_server api;
  kubelet::lease lease(api, "pool", {"directory", "mount"});
  CHECK_FALSE(lease.is_held());
  REQUIRE(io::run(lease.renew("")).has_value());
  REQUIRE(io::run(lease.renew("node-uid")).has_value());
  CHECK((lease.is_held() && api.count("PUT", lease_path) == 1));
  const auto& stored = api.objects.at(lease_path);
  CHECK((stored.at_pointer("/spec/holderIdentity") == "directory/mount"));
  CHECK((stored.at_pointer("/metadata/ownerReferences/0/uid") == "node-uid"));
}

TEST_CASE("a Lease is kept through a failed renewal, and given up to another holder at once") {
  fake_api_server api;
  api.put(lease_path, lease_of("directory"));
  kubelet::lease lease(api, "pool", {"directory", "mount"});
  api.always("PUT", lease_path, fake_api_server::status(409));
  CHECK((!io::run(lease.renew("")) && !lease.is_held()));
  api.on("PUT", lease_path, {});
  REQUIRE(io::run(lease.renew("")).has_value());

  api.always("GET", lease_path, fake_api_server::outage());
  CHECK((!io::run(lease.renew("")) && lease.is_held()));
  api.on("GET", lease_path, {});
  api.put(lease_path, lease_of("directory/another-mount"));
  CHECK(io::run(lease.renew("")).error().kind == fault::conflict);
  CHECK((!lease.is_held() && lease.is_anothers() && api.count("PUT", lease_path) == 2));
}

TEST_CASE("another's Lease is abandoned only when it has been seen unchanged, whatever the clocks say") {
  kubelet::lease_observer observer;
  const auto is_abandoned = [&](const char* version, duration elapsed, int age_in_seconds) {
    const auto lease = lease_of("another", version);
    return observer.is_abandoned(field(lease, ""), instant() + elapsed, lease_noon + (age_in_seconds * one_second));
  };
  CHECK_FALSE(is_abandoned("1", 0s, 3600));
  CHECK_FALSE(is_abandoned("2", 16s, 3600));
  CHECK(is_abandoned("2", 32s, 3600));
  CHECK_FALSE(is_abandoned("2", 32s, -3600));
  CHECK(is_abandoned("2", 57s, -3600));
  observer.reset();
  CHECK_FALSE(is_abandoned("2", 100s, 3600));
}

TEST_CASE("a daemon takes the Lease and registers a Node that is Ready") {
  registering_daemon daemon;
  daemon.node.start();
  CHECK(daemon.node.error_message() == "this daemon is not the node pool yet");
  REQUIRE(run_loop_until([&] { return daemon.node.holds_lease(); }));
  CHECK(daemon.backend.holder == pods::lease_holder::this_daemon);
  const field node(daemon.api.objects.at(node_path), "");
  CHECK(kubelet::ownership_of(node).instance == "new");
  CHECK(node["status"]["conditions"].items().back()["reason"].text() == "KubeletReady");
}

TEST_CASE("a daemon writes nothing while the Lease is another's, or the Node is a real machine") {
  registering_daemon daemon;
  std::string cause;
  SECTION("another's Lease") {
    daemon.api.put(lease_path, lease_of("another"));
    cause = "stands by";
  }
  SECTION("a real machine") {
    daemon.api.put(node_path, parse_json(R"({"status":{"nodeInfo":{"bootID":"b"}}})").value());
    cause = "is a real machine";
  }
  daemon.node.start();
  REQUIRE(run_loop_until([&] { return daemon.node.error_message().contains(cause); }));
  CHECK(daemon.backend.holder != pods::lease_holder::this_daemon);
  for (const auto& each : daemon.api.requests) CHECK(each.method == "GET");
}

TEST_CASE("a daemon removes the jobs of its Node's earlier data directory, and then forgets that") {
  registering_daemon daemon;
  daemon.api.put(node_path, kubelet::with_our_settings({}, {.instance = "old"}));
  daemon.node.start();
  REQUIRE(run_loop_until([&] { return daemon.node.holds_lease(); }));
  CHECK(daemon.node.has_predecessors());
  REQUIRE(run_loop_until([&] { return !daemon.node.has_predecessors(); }));
  CHECK(daemon.backend.removed == strings{"old"});
}

TEST_CASE("the Node's kubeletVersion has the API server's minor version") {
  registering_daemon daemon;
  daemon.api.always("GET", "/version", fake_api_server::ok(json::object{{"gitVersion", "v1.36.2-eks-4f4795d"}}));
  daemon.node.start();
  REQUIRE(run_loop_until([&] { return daemon.node.holds_lease(); }));
  const field node(daemon.api.objects.at(node_path), "");
  CHECK(node["status"]["nodeInfo"]["kubeletVersion"].text().starts_with("v1.36.0+interlink-htcondor."));
}

TEST_CASE("a daemon that is leaving keeps up its Lease, and makes neither that nor its Node") {
  registering_daemon daemon;
  daemon.backend.leaves = true;
  std::string missing = "the Lease has gone";
  SECTION("no Lease") {}
  SECTION("no Node") {
    const auto holder = kubelet::holder_identity::of("new", daemon.config.data_directory);
    daemon.api.put(lease_path, lease_of(holder.name()));
    missing = "the Node has gone";
  }
  daemon.node.start();
  REQUIRE(run_loop_until([&] { return daemon.node.error_message().contains(missing); }));
  for (const auto& each : daemon.api.requests) CHECK(each.method != "POST");
}
