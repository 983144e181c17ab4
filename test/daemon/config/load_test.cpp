#include "daemon/config/load.hpp"

#include <catch2/generators/catch_generators.hpp>

#include "daemon/config/docker_config.hpp"
#include "support/property.hpp"
#include "support/scratch.hpp"

using namespace interlink;
using k8s::quantity;

namespace {

config::settings settings_of(std::string_view yaml) {
  auto loaded = config::parse(yaml, "c.yaml");
  INFO((loaded ? join(loaded->warnings, "\n") : loaded.error().message));
  REQUIRE((loaded && loaded->warnings.empty()));
  return loaded->values;
}

std::string as_utf16(std::string_view ascii, bool little_endian) {
  std::string bytes = little_endian ? "\xff\xfe" : "\xfe\xff";
  for (const char c : ascii) bytes += little_endian ? std::string{c, '\0'} : std::string{'\0', c};
  return bytes;
}

constexpr std::string_view every_key = R"yaml(
SidecarAddress: "::1"
SidecarPort: "4000"
Socket: unix:///run/plugin.sock
SidecarUsers: [root, 4711]
DataRootFolder: /var/lib/pods/
VerboseLogging: yes
ErrorsOnlyLogging: "true"
MaxPodLogSize: 2Mi
QueuePollSeconds: 7
ContainerRuntime: Apptainer
SingularityPath: /opt/bin/apptainer
SingularityDefaultOptions: [--no-home, --fakeroot]
CommandPrefix: |
  . /etc/profile
  module load apptainer
ExportPodData: False
ImagePrefix: oras://
ImageOverrides: {"busybox:1.36": /images/busybox}
ImageCacheFolder: /scratch//images/
ClusterResourcesScript: report --json
Taints:
  - {key: example.com/gpu, value: true, effect: NoExecute}
Capacity:
  Mode: total
  RefreshSeconds: 3
  Minimum: {CPU: 0.5, Memory: 2Gi}
  Quota: {CPU: 10, Memory: 1Ti, Pods: "20", GPU: 0}
Node: {Name: pool.example, InternalIP: 10.0.0.1, KubeletPort: 1, Labels: {a/b: 1.10, c: }, NotReadyAfterSeconds: 0}
Inventory:
  Version: 1.10
  ClusterStorage: [nvme]
  Exclude: {Nodes: '^login\d+$', NodeStorage: [{NodeFilter: ^gpu, Classes: [hdd, ssd]}]}
  Interconnect: {ResourcePatterns: [hca, "ib_*"]}
  GPURegistry: gpus.yaml
EnableProbes: off
Probes: {DaemonNetworks: [10.0.0.0/8, "fd00::/8"], ReportWaitingUntilReady: false}
Job:
  DefaultCPU: 2
  DefaultMemory: 1Gi
  Requirements: >
    (Arch == "X86_64")
    && Name != ")"
  Attributes: {Minutes: 90, Code: "90", Zip: 007, Fast: True, Note: 'a "b" $(C)'}
  AllowedAttributes: [Project]
  AccountingGroups: {physics: group_physics.higgs}
  SubmitLines: ["priority = 5", "+Rank2 = a == b"]
  QueueTimeoutSeconds: 60
  RunnerPath: /cvmfs/runner
Flavors:
  long: {Attributes: {minutes: 900}, SubmitLines: [], QueueTimeoutSeconds: 0}
  plain:
DefaultFlavor: plain
Policy: {HostMode: true, ShellAnnotations: true, HostPaths: [/data/, /], Claims: {ns/sets: /data/sets},
         RuntimeClasses: [plain]}
)yaml";

}  // namespace

TEST_CASE("every key is read, however the file was saved") {
  const auto crlf = replace_all(every_key, "\n", "\r\n");
  const auto config =
      settings_of(GENERATE_COPY(std::string(every_key), crlf, "\xef\xbb\xbf" + crlf, as_utf16(crlf, true),
                                as_utf16(every_key, false), replace_all(every_key, "\n", "\r")));
  CHECK((config.address == "::1" && config.port == 4000 && config.socket == "/run/plugin.sock"));
  CHECK((config.data_directory == "/var/lib/pods/" && config.verbose && config.errors_only));
  CHECK((config.max_log_bytes == 2 << 20 && config.queue_poll_seconds == 7));

  const auto& runtime = config.runtime;
  CHECK((runtime.name == "apptainer" && runtime.path == "/opt/bin/apptainer" && !runtime.export_pod_data));
  CHECK(runtime.options == strings{"--no-home", "--fakeroot"});
  CHECK(runtime.command_prefix == ". /etc/profile\nmodule load apptainer\n");
  CHECK((runtime.image_prefix == "oras://" && runtime.image_cache == "/scratch/images"));
  CHECK(runtime.image_overrides == string_map{{"busybox:1.36", "/images/busybox"}});

  const auto& taint = config.taints->at(0);
  CHECK(strings{taint.key, taint.value, taint.effect} == strings{"example.com/gpu", "true", "NoExecute"});
  const auto& capacity = config.capacity;
  CHECK((capacity.script == "report --json" && capacity.mode == config::capacity_mode::total &&
         capacity.refresh_seconds == 3));
  CHECK((capacity.minimum_cpu == quantity::parse("500m") && capacity.minimum_memory == quantity::parse("2Gi")));
  CHECK((capacity.quota.cpu == quantity::of(10) && capacity.quota.memory == quantity::parse("1Ti")));
  CHECK((capacity.quota.pods == quantity::of(20) && capacity.quota.gpu == quantity()));
  CHECK((config.node.name == "pool.example" && config.node.internal_ip == "10.0.0.1" && config.node.kubelet_port == 1));
  CHECK((config.node.labels == string_map{{"a/b", "1.10"}, {"c", ""}} && config.node.not_ready_after_seconds == 0));

  const auto& inventory = config.inventory;
  CHECK((inventory.cluster_storage == strings{"nvme"} && inventory.excluded_nodes == strings{R"(^login\d+$)"}));
  CHECK(inventory.excluded_storage.at(0).node_filter == "^gpu");
  CHECK(inventory.excluded_storage.at(0).classes == strings{"hdd", "ssd"});
  CHECK((inventory.interconnect_patterns == strings{"hca", "ib_*"} && inventory.gpu_registry == "gpus.yaml"));
  CHECK((!config.probes.enabled && !config.probes.report_waiting_until_ready));
  CHECK(config.probes.daemon_networks == strings{"10.0.0.0/8", "fd00::/8"});

  const auto& job = config.job;
  CHECK((job.default_cpu == quantity::of(2) && job.default_memory == quantity::parse("1Gi")));
  CHECK(job.requirements == R"-((Arch == "X86_64") && Name != ")")-");
  CHECK((job.allowed_attributes == strings{"Project"} && job.accounting_groups.at("physics") == "group_physics.higgs"));
  CHECK(job.submit_lines == strings{"priority = 5", "+Rank2 = a == b"});
  CHECK((job.queue_timeout_seconds == 60 && job.runner_path == "/cvmfs/runner" && config.default_flavor == "plain"));
  CHECK((config.policy.host_mode && config.policy.shell_annotations &&
         config.policy.claims.at("ns/sets") == "/data/sets"));
  CHECK(config.policy.host_paths == strings{"/data", "/"});
  CHECK(config.policy.runtime_classes == strings{"plain"});
  CHECK(config.sidecar_uids == std::vector<std::uint32_t>{0, 4711});
}

TEST_CASE("an attribute is a literal only if it is an unquoted number or Boolean") {
  strings seen;
  for (const auto& [name, value] : settings_of(every_key).job.attributes) {
    seen.push_back(cat(name, value.literal ? "=" : ":", value.text));
  }
  CHECK(seen == strings{"Code:90", "Fast=true", "Minutes=90", "Note:a \"b\" $(C)", "Zip:007"});
}

TEST_CASE("a flavor lies over Job: maps merge by name, and the rest is replaced") {
  const auto config = settings_of(every_key);
  const auto& flavor = config.flavors.at("long");
  CHECK((flavor.attributes.at("minutes").text == "900" && !flavor.attributes.contains("Minutes")));
  CHECK((flavor.attributes.contains("Fast") && flavor.submit_lines.empty() && flavor.queue_timeout_seconds == 0));
  CHECK(flavor.requirements == config.job.requirements);
  CHECK(config.flavors.at("plain").submit_lines == config.job.submit_lines);
}

TEST_CASE("an empty value is absent, and an empty list is a list") {
  const std::string yaml = GENERATE("", "# nothing\n", "---\n", "{}",
                                    "ContainerRuntime: ''\nSidecarPort:\nTaints:\nPolicy:\nImagePrefix: ' '\n"
                                    "Probes: {DaemonNetworks: }\nCapacity: {Quota: {CPU: , Pods: ~}}\nJob: []\n");
  const auto blank = config::parse(yaml, "c.yaml").value().values;
  CHECK((blank.runtime.name == "singularity" && blank.port == 8000 && blank.runtime.image_prefix == "docker://"));
  CHECK((!blank.taints && !blank.policy.host_mode && !blank.probes.daemon_networks && !blank.capacity.quota.cpu));

  const auto cleared = settings_of("Taints: []\nProbes: {DaemonNetworks: []}\nPolicy: {HostPaths: []}");
  CHECK((cleared.taints.value().empty() && cleared.probes.daemon_networks.value().empty()));
  CHECK(cleared.policy.host_paths.empty());
  CHECK(settings_of("Policy: {}").policy.host_paths == strings{"/cvmfs"});
}

TEST_CASE("a wrong value names its file, line and key") {
  const auto [yaml, start] = GENERATE(table<std::string, std::string>({
      {"SidecarPort: 70000", "2: SidecarPort: \"70000\" is not a whole number from 1 to 65535"},
      {"SidecarAddress: example.org", "2: SidecarAddress"},
      {"VerboseLogging: maybe", "2: VerboseLogging"},
      {"ContainerRuntime: docker", "2: ContainerRuntime: \"docker\" is not one of singularity, apptainer"},
      {"MaxPodLogSize: 1Mi", "2: MaxPodLogSize"},
      {"CommandPrefix: {a: b}", "2: CommandPrefix: must be a single value"},
      {"ImageCacheFolder: cache", "2: ImageCacheFolder"},
      {"Capacity: total", "2: Capacity: must be a map"},
      {"Capacity:\n  Quota:\n    Memory: 4GB", "4: Capacity.Quota.Memory: \"4GB\" is not a quantity"},
      {"Taints:\n- key: a\n  effect: Sometimes", "4: Taints[0].effect"},
      {"Taints:\n- key: a", "3: Taints[0].effect: is required"},
      {"Taints:\n- {key: a b, effect: NoSchedule}", "3: Taints[0]: the key"},
      {"Taints:\n- {key: a, effect: NoSchedule}\n- {key: a, value: b, effect: NoSchedule}", "4: Taints[1]: another"},
      {"Taints: {key: a}", "2: Taints: must be a list"},
      {"Node: {Name: Big_Pool}", "2: Node.Name"},
      {"Node: {InternalIP: 10.0.0.0/8}", "2: Node.InternalIP"},
      {"Node: {Labels: {a/b/c: d}}", "2: Node.Labels.a/b/c"},
      {"Node: {Labels: {a: b c}}", "2: Node.Labels.a"},
      {"Inventory: {Version: v2.0}", "2: Inventory.Version: \"v2.0\" is not known"},
      {"Inventory: {Version: 1..0}", "2: Inventory.Version: \"1..0\" is not a version"},
      {"Inventory: {Exclude: {Nodes: ['(']}}", "2: Inventory.Exclude.Nodes[0]: \"(\" is not a regular expression"},
      {"Inventory: {Exclude: {Nodes: ['a$$(b)']}}", "2: Inventory.Exclude.Nodes[0]: a submit file cannot"},
      {"Inventory: {Exclude: {NodeStorage: [{Classes: [a]}]}}", "2: Inventory.Exclude.NodeStorage[0].NodeFilter"},
      {"Inventory: {Interconnect: {ResourcePatterns: [a b]}}", "2: Inventory.Interconnect.ResourcePatterns[0]"},
      {"Probes: {DaemonNetworks: [10.0.0.0/33]}", "2: Probes.DaemonNetworks[0]"},
      {"Job: {DefaultCPU: 0}", "2: Job.DefaultCPU"},
      {"Job: {Requirements: \"a\\nqueue\"}", "2: Job.Requirements: must be one line"},
      {"Job: {Requirements: 'a) || (b'}", "2: Job.Requirements: has unbalanced"},
      {"Job: {SubmitLines: [Queue 5]}", "2: Job.SubmitLines[0]: must not be a queue statement"},
      {"Job: {SubmitLines: ['include : a=b']}", "2: Job.SubmitLines[0]"},
      {"Job: {SubmitLines: ['a = b\\']}", "2: Job.SubmitLines[0]: must not end in a backslash"},
      {"Job: {Attributes: {1st: a}}", "2: Job.Attributes.1st"},
      {"Job: {Attributes: {A: '$$(Name)'}}", "2: Job.Attributes.A: a submit file cannot"},
      {"Job: {Attributes: {A: 'a $(Dollar)'}}", "2: Job.Attributes.A: a submit file cannot"},
      {"Job: {RunnerPath: /a$$b}", "2: Job.RunnerPath: a submit file cannot"},
      {"Job: {AllowedAttributes: [interlinkinstance]}", "2: Job.AllowedAttributes[0]"},
      {"Job: {AccountingGroups: {a: b c}}", "2: Job.AccountingGroups.a"},
      {"Flavors: {big: {RunnerPath: runner}}", "2: Flavors.big.RunnerPath"},
      {"DefaultFlavor: big", "2: DefaultFlavor"},
      {"Policy: {HostPaths: [/a/../etc]}", "2: Policy.HostPaths[0]"},
      {"Policy: {RuntimeClasses: [gVisor]}", "2: Policy.RuntimeClasses[0]"},
      {"SidecarUsers: [no-such-user]", "2: SidecarUsers[0]: \"no-such-user\" is not in /etc/passwd"},
      {"Socket: a\n---\nSocket: b", "4: the file must hold one YAML document"},
      {"- a", "2: the file: must be a map"},
  }));
  const auto loaded = config::parse("# a comment\n" + yaml, "c.yaml");
  CAPTURE(yaml);
  REQUIRE(!loaded);
  CHECK(loaded.error().message.substr(0, start.size() + 7) == "c.yaml:" + start);
}

TEST_CASE("the inventory's version is read leniently") {
  CHECK(config::parse(cat("Inventory: {Version: ", GENERATE("1", "v1", "V1.4", "1.2.3-rc.1+b"), "}"), "c.yaml"));
}

TEST_CASE("a submit line that takes over one of the daemon's is a warning") {
  CHECK(config::parse("Job: {SubmitLines: ['Output = a', 'requirements = b']}", "c.yaml")->warnings.size() == 2);
}

TEST_CASE("memory that seems to lack its unit is a warning") {
  const auto* yaml = "Job: {DefaultMemory: 512m}\nCapacity: {Minimum: {Memory: 0}, Quota: {Memory: 4096}}";
  CHECK(config::parse(yaml, "c")->warnings ==
        strings{R"(c:2: Capacity.Quota.Memory: "4096" is less than a megabyte; give it a unit such as Mi or Gi)",
                R"(c:1: Job.DefaultMemory: "512m" is less than a megabyte; give it a unit such as Mi or Gi)"});
}

TEST_CASE("the shipped files are clean, and the sample is locked down with or without its examples") {
  const auto sample = source_file("conf/SidecarConfig.yaml");
  const auto policy = settings_of(sample).policy;
  CHECK((!policy.host_mode && !policy.shell_annotations && policy.host_paths == strings{"/cvmfs"}));
  strings lines;
  for (const auto& line : split(sample, "\n")) {
    const auto mark = line.find_first_not_of(' ');
    const auto words = split(line, " ");
    const bool example = words[0] == "#" && (words[1].ends_with(':') || words[1] == "-");
    lines.push_back(example ? line.substr(0, mark) + line.substr(mark + 2) : line);
  }
  CHECK(settings_of(join(lines, "\n")).flavors.contains("long"));

  strings warnings;
  const auto models = config::parse_gpu_registry(source_file("conf/gpu-registry.yaml"), "g.yaml", warnings);
  CHECK((models->at("10de:20b2") == config::gpu_model{"nvidia", "A100", "SXM4", 81920} && warnings.empty()));
}

TEST_CASE("the GPU registry takes ids in any spelling, and refuses others") {
  strings warnings;
  CHECK(config::parse_gpu_registry("0x10DE: {Name: n, Devices: {2330: {Model: m}}}", "g", warnings)
            ->contains("10de:2330"));
  CHECK(config::parse_gpu_registry("10de:\n  Name: n\n  Devices: {h100: {Model: m}}", "g", warnings).error().message ==
        "g:3: 10de.Devices.h100: is not a PCI id of four hexadecimal digits");
}

TEST_CASE("flags override the environment, which overrides the file") {
  const scratch directory;
  config::flags flags{.file = directory / "c.yaml", .htcondor = {.config_file = "ONLY_ENV", .proxy_file = "./proxy"}};
  std::ofstream(flags.file) << "SidecarPort: 1\nDataRootFolder: ~/pods/\nCapacity: {Quota: {CPU: 1, Pods: 2}}";
  const string_map environment{{"SIDECARPORT", "2"},         {"HOME", "/home/a"},
                               {"INTERLINK_QUOTA_CPU", "3"}, {"INTERLINK_QUOTA_PODS", ""},
                               {"INTERLINK_QUOTA_GPU", "4"}, {"INTERLINK_QUOTA_MEMORY", "5"}};
  const auto config = config::load(flags, environment)->values;
  const auto& quota = config.capacity.quota;
  CHECK(std::vector{quota.cpu->floor(), quota.pods->floor(), quota.gpu->floor(), quota.memory->floor()} ==
        std::vector<std::int64_t>{3, 2, 4, 5});
  CHECK((config.port == 2 && config.data_directory == "/home/a/pods" && config.htcondor.config_file == "ONLY_ENV"));
  CHECK(config.htcondor.proxy_file == std::filesystem::current_path() / "proxy");
  flags.port = 3;
  CHECK(config::load(flags, environment)->values.port == 3);

  CHECK(config::load(flags, {{"SIDECARPORT", "x"}}).error().message.starts_with("SIDECARPORT: \"x\""));
  CHECK(config::load(flags, {{"INTERLINK_QUOTA_GPU", "-1"}}).error().message.starts_with("INTERLINK_QUOTA_GPU"));
  std::ofstream(flags.file) << "Inventory: {GPURegistry: " << directory / "none" << "}";
  CHECK(config::load(flags, {}).error().message.contains("Inventory.GPURegistry: cannot open"));
  std::ofstream(flags.file) << "Socket: /" << std::string(107, 's');
  CHECK(config::load(flags, {}).error().message.contains("Socket: "));
  CHECK(config::load({.file = directory / "none"}, {}).error().message.contains(directory / "none"));
}

TEST_CASE("a damaged file is read or refused with a line, and nothing unfit for a submit file gets through") {
  const strings damage{"\n", ": ", "- ", "[", "{", "\"", "\\", "\\n", "$$(", "\t", "queue", "&a ", "*a", "", "-1"};
  for_all([&] {
    std::string text(every_key);
    text.replace(*rc::gen::resize(100, rc::gen::inRange<std::size_t>(0, text.size())), *rc::gen::inRange(0, 8),
                 *rc::gen::elementOf(damage));
    const auto loaded = config::parse(text, "c.yaml");
    if (!loaded) {
      RC_ASSERT(loaded.error().message.starts_with("c.yaml:"));
      RC_ASSERT(to_number(split(loaded.error().message, ":").at(1)) >= 1);
      return;
    }
    auto lines = loaded->values.job.submit_lines;
    lines.push_back(loaded->values.job.requirements);
    for (const auto& line : lines) RC_ASSERT(!has_control_characters(line) && !line.ends_with('\\'));
  });
}

TEST_CASE("a Docker config.json gives its logins, and says what it cannot give") {
  strings warnings;
  const auto logins = config::parse_docker_config(
      "\xEF\xBB\xBF"
      R"({"credsStore": "desktop", "auths": {
      "https://index.docker.io/v1/": {"auth": "dTpwCg=="}, "reg.example/team": {"username": "u", "password": "q"},
      "helped.example": {}}})",
      "auth.json", warnings);
  CHECK(logins.value() ==
        k8s::registry_logins{{"docker.io", {to_base64("u:p")}}, {"reg.example/team/", {to_base64("u:q")}}});
  CHECK((warnings.size() == 2 && warnings[0].contains("helped.example") && warnings[1].contains("helpers")));
  const auto bad = config::parse_docker_config(R"({"auths": {"r": {"auth": "u:secret"}}})", "auth.json", warnings);
  CHECK((bad.error().message.contains("base64") && !bad.error().message.contains("secret")));
}
