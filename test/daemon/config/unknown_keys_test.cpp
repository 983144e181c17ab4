#include <catch2/generators/catch_generators.hpp>

#include "daemon/config/load.hpp"
#include "support/property.hpp"

using namespace interlink;

TEST_CASE("a mistyped key is refused with the name that was meant") {
  const auto [yaml, key, meant] = GENERATE(table<std::string, std::string, std::string>({
      {"SidecarPrt: 1", "SidecarPrt", "SidecarPort"},
      {"socket: a", "socket", "Socket"},
      {"data_root_folder: a", "data_root_folder", "DataRootFolder"},
      {"Ploicy: {Exec: false}", "Ploicy", "Policy"},
      {"Jobs: {}", "Jobs", "Job"},
      {"Policy: {Exce: false}", "Policy.Exce", "Policy.Exec"},
      {"Capacity: {Quota: {GPUs: 1}}", "Capacity.Quota.GPUs", "Capacity.Quota.GPU"},
      {"Flavors: {a: {Requirement: b}}", "Flavors.a.Requirement", "Flavors.a.Requirements"},
      {"AccessPoints: [{Name: a, Namespace: b}]", "AccessPoints[0].Namespace", "AccessPoints[0].Namespaces"},
      {"Exec: false", "Exec", "Policy.Exec"},
      {"Port: 9443\nLink:", "Port", "Link.Port"},
  }));
  const auto loaded = config::parse(yaml, "c.yaml");
  CAPTURE(yaml);
  REQUIRE(!loaded);
  CHECK(loaded.error().message == cat("c.yaml:1: ", key, ": unknown key; did you mean ", meant, "?"));
}

TEST_CASE("interLink's own keys may share the file") {
  const auto* const yaml =
      "InterlinkAddress: http://a\nInterlinkPort: '3000'\nTLS: {Enabled: true}\nSidecarPort: '4000'";
  const auto loaded = config::parse(yaml, "c.yaml").value();
  CHECK((loaded.values.port == 4000 && loaded.warnings.empty()));
}

TEST_CASE("other programs' keys and anchors are only a warning") {
  const std::string key = GENERATE("SbatchPath", "Tsocks", "BashPath", "SingularityPrefix", "NodeTaints", "NodeLabels",
                                   "KubernetesApiAddr", "Resources", "HTTP", "InterLinkUrl", "Version", "x-common");
  const auto loaded = config::parse(key + ": {Anything: 1}", "c.yaml");
  CAPTURE(key);
  REQUIRE(loaded);
  REQUIRE(loaded->warnings.size() == 1);
  CHECK(loaded->warnings[0].starts_with(cat("c.yaml:1: ", key, ": unknown key, ignored")));
}

TEST_CASE("no single slip in a key that guards the site lets the daemon start") {
  const strings keys{"Socket", "Policy", "SidecarAddress", "SidecarUsers", "Kubernetes", "AccessPoints"};
  for_all([&] {
    const auto key = *rc::gen::elementOf(keys);
    const auto at = *rc::gen::resize(100, rc::gen::inRange<std::size_t>(0, key.size() - 1));
    const auto letter = *rc::gen::elementOf(std::string("aeioqstxKP"));
    auto typed = key;
    switch (*rc::gen::resize(100, rc::gen::inRange(0, 4))) {
      case 0: typed.erase(at, 1); break;
      case 1: typed.insert(at, 1, letter); break;
      case 2: typed[at] = letter; break;
      default: std::swap(typed[at], typed[at + 1]);
    }
    RC_ASSERT(typed == key || !config::parse(typed + ":", "c.yaml"));
  });
}

TEST_CASE("a file of the Python plugin is told only the lines that it lacks, and they load") {
  const std::string file = "ExportPodData: true\nDeleteUnaskedAfterSeconds: 7200\n";
  const auto lines = config::parse(file, "c.yaml").value().python_plugin_lines;
  const auto opened = config::parse(file + join(lines, "\n"), "c.yaml").value();
  const auto& config = opened.values;
  CHECK((config.policy.host_mode && config.policy.shell_annotations && config.policy.host_paths == strings{"/"}));
  CHECK((!config.probes.report_waiting_until_ready && config.delete_unasked_seconds == 7200));
  CHECK(opened.python_plugin_lines.empty());
}

TEST_CASE("a key with no value is a warning where that differs from an empty one") {
  const auto [yaml, start] = GENERATE(table<std::string, std::string>({
      {"Kubernetes:\n#  Kubeconfig: k", "c.yaml:1: Kubernetes: has no value, so it is ignored; write `Kubernetes: {}`"},
      {"Socket: s\nLink:\n", "c.yaml:2: Link: has no value"},
      {"Taints:", "c.yaml:1: Taints: has no value"},
      {"Probes:\n  DaemonNetworks:", "c.yaml:2: Probes.DaemonNetworks: has no value"},
      {"Policy:\n  HostPaths:", "c.yaml:2: Policy.HostPaths: has no value, so it is ignored; write [] for none"},
      {"Policy: {Claims: {a/b: }}", "c.yaml:1: Policy.Claims.a/b: has no value"},
      {"Job: {Attributes: {Project: }}", "c.yaml:1: Job.Attributes.Project: has no value"},
      {"Flavors: {long: {SubmitLines: }}", "c.yaml:1: Flavors.long.SubmitLines: has no value"},
  }));
  const auto warnings = config::parse(yaml, "c.yaml").value().warnings;
  REQUIRE(warnings.size() == 1);
  CHECK(warnings[0].substr(0, start.size()) == start);
  CHECK(config::parse("Job:\nPolicy:\nSocket:\nTaints: []\nLink: {}", "c.yaml").value().warnings.empty());
}
