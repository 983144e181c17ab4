#include "daemon/planner/planner.hpp"
#include "support/property.hpp"

using namespace interlink;

namespace {

/// A pod in pieces of JSON: more members for its container, its spec and its annotations.
struct networked_pod {
  std::string container;
  std::string spec;
  std::string annotations;
  config::settings config;

  [[nodiscard]] result<plan::planned_pod> try_plan() const {
    const auto body = cat(R"({"pod":{"metadata":{"uid":"u","name":"n","annotations":{)", annotations,
                          R"(}},"spec":{"containers":[{"name":"main","image":"img","command":["x"])",
                          container.empty() ? "" : ",", container, "}]", spec.empty() ? "" : ",", spec, "}}}");
    return plan::plan_pod(parse_json(body).value(), config, 0);
  }

  [[nodiscard]] plan::pod_plan planned() const { return try_plan().value().plan; }

  /// Its network in a word or two, or why it is refused.
  [[nodiscard]] std::string network() const {
    const auto outcome = try_plan();
    if (!outcome) return outcome.error().message;
    if (outcome->plan.private_network) return "private";
    if (!outcome->plan.network) return "host";
    return outcome->plan.network->is_required ? "own" : "own, or host";
  }
};

std::string names_network(std::string_view name) { return cat(R"("htcondor-job.vk.io/network":")", name, "\""); }

std::string sets_sysctl(std::string_view name, std::string_view value = "1") {
  return cat(R"("securityContext":{"sysctls":[{"name":")", name, R"(","value":")", value, "\"}]}");
}

constexpr const char* on_host_network = R"("hostNetwork":true)";
constexpr const char* asks_for_a_fabric = R"("resources":{"limits":{"rdma/hca":"1"}})";

}  // namespace

TEST_CASE("a pod has a network of its own, unless it or the site chooses another") {
  CHECK(networked_pod{}.network() == "own, or host");
  CHECK(networked_pod{.spec = on_host_network}.network() == "host");
  for (const auto* name : {"own", "host", "private"})
    CHECK(networked_pod{.annotations = names_network(name)}.network() == name);
  const networked_pod contradiction{.spec = on_host_network, .annotations = names_network("own")};
  CHECK(contradiction.network().contains("cannot be own with hostNetwork"));

  networked_pod pod;
  pod.config.network.is_host_by_default = true;
  CHECK(pod.network() == "host");
  pod.annotations = names_network("own");
  CHECK(pod.network() == "own");
}

TEST_CASE("a fabric, interLink's scripts and host mode get the machine's network, unless the pod names its own") {
  const std::vector<networked_pod> pods{
      {.container = asks_for_a_fabric},
      {.annotations = R"("htcondor-job.vk.io/fabric":"roce")"},
      {.container = R"("image":"host")"},
      {.annotations = R"("interlink.eu/wstunnel-client-commands":"wstunnel client &")"},
      {.annotations = R"("slurm-job.vk.io/pre-exec":"./wstunnel client &")"},
      {.annotations = R"("slurm-job.vk.io/pre-exec":"cat >$TMPDIR/mesh.sh")"}};
  for (auto pod : pods) {
    INFO(pod.container << pod.annotations);
    pod.config.policy = {.host_mode = true, .shell_annotations = true};
    pod.config.inventory.interconnect_patterns = {"hca"};
    CHECK(pod.network() == "host");
    pod.annotations += (pod.annotations.empty() ? "" : ",") + names_network("own");
    CHECK(pod.network() == "own");
  }
}

TEST_CASE("without Policy.HostNetwork a pod can neither ask for the machine's network nor fall back to it") {
  config::settings strict;
  strict.policy.host_network = false;
  strict.inventory.interconnect_patterns = {"hca"};
  CHECK(networked_pod{.config = strict}.network() == "own");
  const std::vector<networked_pod> asking{
      {.spec = on_host_network}, {.annotations = names_network("host")}, {.container = asks_for_a_fabric}};
  for (auto pod : asking) {
    pod.config = strict;
    REQUIRE(pod.network().contains("Policy.HostNetwork"));
    CHECK(pod.try_plan().error().kind == fault::forbidden);
  }
}

TEST_CASE("safe sysctls are planned, and need the namespace that keeps them") {
  const networked_pod by_path{.spec = sets_sysctl("net/ipv4/tcp_syncookies", "0")};
  CHECK(by_path.planned().sysctls == string_map{{"net.ipv4.tcp_syncookies", "0"}});
  CHECK(by_path.network() == "own");
  CHECK(networked_pod{.spec = sets_sysctl("kernel.shm_rmid_forced")}.network() == "own, or host");
  for (const auto* unsafe : {"net.core.somaxconn", "kernel.msgmax", "net/ipv4/../../kernel/panic", "net.ipv4.*"})
    CHECK(networked_pod{.spec = sets_sysctl(unsafe)}.network().contains("not allowlisted"));
  const networked_pod too_long{.spec = sets_sysctl("net.ipv4.tcp_rmem", std::string(1025, '1'))};
  CHECK(too_long.network().contains("is too long"));

  networked_pod on_the_machine{.spec = sets_sysctl("net.ipv4.tcp_syncookies"), .annotations = names_network("host")};
  CHECK(on_the_machine.network().contains("not allowed with host net enabled"));
  on_the_machine.spec = sets_sysctl("kernel.shm_rmid_forced");
  CHECK(on_the_machine.network() == "host");
}

TEST_CASE("a declared port is published under its own number and its hostPort, but with a hostIP only there") {
  const auto published = [](std::string_view ports) {
    strings lines;
    const auto plan = networked_pod{.container = cat(R"("ports":[)", ports, "]")}.planned();
    for (const auto& each : plan.network.value().ports)
      lines.push_back(cat(each.host_ip, ":", each.on_machine.number, each.on_machine.udp ? "/UDP>" : ">", each.in_pod));
    return join(lines, " ");
  };
  CHECK(published("").empty());
  CHECK(published(R"({"containerPort":53},{"containerPort":53},{"containerPort":53,"protocol":"UDP"})") ==
        ":53>53 :53/UDP>53");
  CHECK(published(R"({"containerPort":80,"hostPort":90,"hostIP":"0.0.0.0"})") == ":80>80 :90>80");
  CHECK(published(R"({"containerPort":80,"hostPort":90,"hostIP":"192.0.2.1"})") == "192.0.2.1:90>80");
  CHECK(published(R"({"containerPort":80,"hostIP":"192.0.2.1"})") == ":80>80");
  CHECK(published(R"({"containerPort":80,"hostPort":90},{"containerPort":90})") == ":80>80 :90>80");

  networked_pod moved{.container = R"("ports":[{"containerPort":80,"hostPort":90}])"};
  CHECK(moved.planned().notices.empty());
  moved.annotations = names_network("host");
  CHECK(join(moved.planned().notices, "").contains("hostPort"));
}

TEST_CASE("dnsConfig adds to the machine's settings, or with the policy None replaces them") {
  CHECK_FALSE(networked_pod{.spec = R"("dnsPolicy":"ClusterFirst")"}.planned().dns);
  networked_pod pod{.spec = R"("dnsConfig":{"nameservers":["192.0.2.53"],"searches":["a.test"],
                                            "options":[{"name":"ndots","value":"2"},{"name":"edns0"}]})"};
  const auto dns = pod.planned().dns.value();
  CHECK(dns.added ==
        k8s::dns_config{.nameservers = {"192.0.2.53"}, .searches = {"a.test"}, .options = {"ndots:2", "edns0"}});
  CHECK_FALSE(dns.replaces_machines);
  pod.spec += R"(,"dnsPolicy":"None")";
  CHECK(pod.planned().dns.value().replaces_machines);

  const string_map refused{{R"("dnsPolicy":"None")", "nameservers"},
                           {R"("dnsPolicy":"Mine")", "dnsPolicy"},
                           {R"("dnsConfig":{"nameservers":["resolver"]})", "nameservers"},
                           {R"("dnsConfig":{"searches":["a\nnameserver 192.0.2.1"]})", "searches"},
                           {R"("dnsConfig":{"options":[{"name":"ndots","value":"1 rotate"}]})", "options"}};
  for (const auto& [spec, field_name] : refused) CHECK(networked_pod{.spec = spec}.network().contains(field_name));
}

TEST_CASE("the host name can be overridden, or be the full name if that fits") {
  const auto name_of = [](const std::string& spec) {
    const auto outcome = networked_pod{.spec = spec}.try_plan();
    if (!outcome) return outcome.error().message;
    CHECK(outcome->plan.containers.at(0).env.at("HOSTNAME") == outcome->plan.hostname);
    return outcome->plan.hostname;
  };
  const auto overridden = [](std::size_t size) { return cat(R"("hostnameOverride":")", std::string(size, 'a'), "\""); };
  CHECK(name_of(overridden(64) + R"(,"hostname":"h")") == std::string(64, 'a'));
  CHECK(name_of(overridden(65)).contains("spec.hostnameOverride"));

  const auto in_subdomain = [](std::size_t size) {
    return cat(R"("setHostnameAsFQDN":true,"subdomain":")", std::string(size, 's'), "\"");
  };
  CHECK(name_of(R"("setHostnameAsFQDN":true)") == "n");
  CHECK(name_of(in_subdomain(1)) == "n.s.default.svc.cluster.local");
  CHECK(name_of(in_subdomain(36)).size() == 64);
  CHECK(name_of(in_subdomain(37)).contains("(64 characters is the max, 65 characters requested)"));
}
