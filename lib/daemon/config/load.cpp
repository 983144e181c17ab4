#include "daemon/config/load.hpp"

#include <sys/un.h>

#include "common/io/files.hpp"
#include "common/io/system.hpp"
#include "common/util/ip_range.hpp"
#include "daemon/config/docker_config.hpp"
#include "daemon/config/sections.hpp"

namespace interlink::config {
namespace {

constexpr std::string_view default_config_file = "SidecarConfig.yaml";

/// One file often configures interLink's own programs too.
constexpr std::string_view interlink_keys =
    "InterlinkAddress InterlinkPort InterlinkURL SidecarURL VKTokenFile VKConfigPath ServiceAccount Namespace PodIP "
    "JobScriptBuildConfig JobScriptTemplate TLS Pprof";

std::uint32_t read_user(const entry& source) {
  const auto name = source.line();
  if (const auto uid = to_number<std::uint32_t>(name)) return *uid;
  const auto account_uid = io::uid_in_passwd_file(name);
  if (!account_uid) source.refuse(cat(quote(name), " is not in /etc/passwd; give the number that `id -u` prints"));
  return *account_uid;
}

void read_daemon(const entry& root, settings& config) {
  config.address = read_address(root["SidecarAddress"], config.address);
  config.port = root["SidecarPort"].number(config.port, 1, 65535);
  config.socket = root["Socket"].line();
  if (config.socket.starts_with("unix://")) config.socket.erase(0, std::string_view("unix://").size());
  for (const auto& user : root["SidecarUsers"].items()) config.sidecar_uids.push_back(read_user(user));
  config.data_directory = root["DataRootFolder"].line(config.data_directory);
  config.verbose = root["VerboseLogging"].flag(false);
  config.errors_only = root["ErrorsOnlyLogging"].flag(false);
  if (const auto size = root["MaxPodLogSize"].amount()) config.max_log_bytes = size->floor();
  if (config.max_log_bytes < 2 * k8s::mebibyte || config.max_log_bytes > k8s::mebibyte * k8s::mebibyte) {
    root["MaxPodLogSize"].refuse("must be from 2Mi to 1Ti");
  }
  if (const auto size = root["MaxTotalLogSize"].amount()) config.max_total_log_bytes = size->floor();
  if (config.max_total_log_bytes < 2 * k8s::mebibyte) root["MaxTotalLogSize"].refuse("must be at least 2Mi");
  config.delete_unasked_seconds = root["DeleteUnaskedAfterSeconds"].number(config.delete_unasked_seconds, 0, INT32_MAX);
  if (config.delete_unasked_seconds > 0 && config.delete_unasked_seconds < 300)
    root["DeleteUnaskedAfterSeconds"].warn("interLink can take minutes to ask about each of many pods");
  config.queue_poll_seconds = root["QueuePollSeconds"].number(0, 0, 3600);
  for (const auto& key : split(interlink_keys, " ")) root[key];
}

runtime_settings read_runtime(const entry& root) {
  runtime_settings runtime;
  runtime.name = root["ContainerRuntime"].choice({"singularity", "apptainer"});
  runtime.path = root["SingularityPath"].line();
  for (const auto& item : root["SingularityDefaultOptions"].items()) runtime.options.push_back(item.line());
  runtime.command_prefix = root["CommandPrefix"].text();
  runtime.export_pod_data = root["ExportPodData"].flag(runtime.export_pod_data);
  runtime.image_prefix = root["ImagePrefix"].line(runtime.image_prefix);
  for (const auto& [image, target] : root["ImageOverrides"].members()) {
    if (auto text = target.line(); !text.empty()) runtime.image_overrides[image] = std::move(text);
  }
  runtime.image_cache = read_remote_path(root["ImageCacheFolder"]);
  const auto cache = runtime.image_cache + "/";
  if (cache.starts_with("/tmp/") || cache.starts_with("/var/tmp/")) {
    root["ImageCacheFolder"].warn("HTCondor usually gives each job its own /tmp and /var/tmp, so nothing is shared");
  }
  if (const auto size = read_memory(root["ImageCacheSize"])) runtime.image_cache_bytes = size->floor();
  runtime.registry_auth_file = root["RegistryAuthFile"].line();
  return runtime;
}

probe_settings read_probes(const entry& root) {
  const auto source = root["Probes"];
  probe_settings probes{.enabled = root["EnableProbes"].flag(true),
                        .report_waiting_until_ready = source["ReportWaitingUntilReady"].flag(true)};
  strings networks;
  for (const auto& item : source["DaemonNetworks"].items()) {
    if (!ip_range::parse(networks.emplace_back(item.line()))) {
      item.refuse(cat(quote(networks.back()), " is not a network such as 10.0.0.0/8"));
    }
  }
  if (source["DaemonNetworks"]) probes.daemon_networks = std::move(networks);
  return probes;
}

/// Our sections hold only our keys. The top level may hold other programs' too, unless they look like a slip.
bool is_mistyped(const unknown_key& unknown, const document& file) {
  if (!unknown.path.section.empty()) return true;
  const auto& meant = unknown.nearest;
  if (meant.section.empty()) {
    const bool is_interlinks = std::ranges::contains(split(interlink_keys, " "), meant.key);
    return !is_interlinks && is_near_miss(unknown.path.key, meant.key);
  }
  // A word such as Name or Port has lost its indentation only if its section is there. Policy's keys guard the site.
  const auto section = meant.section.substr(0, meant.section.find_first_of(".["));
  return section == "Policy" || file.has_section(section);
}

void refuse_mistyped_keys(const document& file) {
  for (const auto& unknown : file.unknown_keys()) {
    if (is_mistyped(unknown, file))
      unknown.place.refuse(cat("unknown key; did you mean ", unknown.nearest.dotted(), "?"));
  }
}

/// Warns if `section` has the key with no value, which counts as absent.
void warn_if_bare(const entry& section, std::string_view key, std::string_view advice) {
  for (const auto& [name, value] : section.members()) {
    if (name == key && !value) value.warn(cat("has no value, so it is ignored; ", advice));
  }
}

/// In a map whose keys are the user's own, such an entry is dropped.
void warn_of_bare_entries(const entry& map) {
  for (const auto& [name, value] : map.members()) {
    if (!value) value.warn("has no value, so it is ignored");
  }
}

void warn_of_bare_job_keys(const entry& job) {
  for (const auto* key : {"Attributes", "AccountingGroups", "TransferCredentials"}) warn_of_bare_entries(job[key]);
}

/// For the keys at which an empty value and an absent one differ.
void warn_of_bare_keys(const entry& root) {
  constexpr std::string_view for_none = "write [] for none";
  warn_if_bare(root, "Kubernetes", "write `Kubernetes: {}` to be a node");
  warn_if_bare(root, "Link", "write `Link: {}` to have one");
  warn_if_bare(root, "Taints", "write [] to clear the node's");
  warn_if_bare(root["Probes"], "DaemonNetworks", for_none);
  for (const auto* key : {"HostPaths", "RuntimeClasses"}) warn_if_bare(root["Policy"], key, for_none);
  for (const auto* key : {"Claims", "NFS"}) warn_of_bare_entries(root["Policy"][key]);
  warn_of_bare_entries(root["ImageOverrides"]);
  warn_of_bare_job_keys(root["Job"]);
  for (const auto& [name, flavor] : root["Flavors"].members()) {
    warn_of_bare_job_keys(flavor);
    for (const auto* key : {"AllowedAttributes", "SubmitLines", "Architectures"}) warn_if_bare(flavor, key, for_none);
  }
}

/// The lines that undo the defaults which the Python plugin lacks, for a file that may have been written for it.
strings python_plugin_lines(const entry& root) {
  if (root["Policy"] || root["Kubernetes"]) return {};
  strings lines{"Policy: {HostMode: true, ShellAnnotations: true, HostPaths: [/]}"};
  if (!root["Network"]) lines.emplace_back("Network: {Default: host}");
  if (!root["Probes"]) lines.emplace_back("Probes: {ReportWaitingUntilReady: false}");
  if (!root["DeleteUnaskedAfterSeconds"]) lines.emplace_back("DeleteUnaskedAfterSeconds: 0");
  const bool says_who_may_call = root["SidecarUsers"] || root["Socket"];
  if (!says_who_may_call) lines.emplace_back("SidecarUsers: []  # list interLink's user, if that is not the daemon's");
  return lines;
}

std::string variable_in(const string_map& environment, std::string_view name) {
  const auto found = environment.find(name);
  return found != environment.end() ? std::string(trim(found->second)) : "";
}

void apply_environment(const string_map& environment, settings& config) {
  if (const auto text = variable_in(environment, "SIDECARPORT"); !text.empty()) {
    config.port = to_number<std::uint16_t>(text).value_or(0);
    if (config.port == 0)
      throw validation_error(cat("SIDECARPORT: ", quote(text), " is not a whole number from 1 to 65535"));
  }
  const auto override_quota = [&](std::string_view name, std::optional<k8s::quantity>& quota) {
    const auto text = variable_in(environment, name);
    if (text.empty()) return;
    quota = k8s::quantity::parse(text);
    if (!quota) throw validation_error(cat(name, ": ", quote(text), " is not a quantity such as 2, 500m or 1.5Gi"));
  };
  override_quota("INTERLINK_QUOTA_CPU", config.capacity.quota.cpu);
  override_quota("INTERLINK_QUOTA_MEMORY", config.capacity.quota.memory);
  override_quota("INTERLINK_QUOTA_PODS", config.capacity.quota.pods);
  override_quota("INTERLINK_QUOTA_GPU", config.capacity.quota.gpu);
}

void make_paths_absolute(const std::string& home, settings& config) {
  auto& pool = config.htcondor;
  std::vector paths{
      &config.data_directory, &config.socket,     &config.inventory.gpu_registry, &config.runtime.registry_auth_file,
      &pool.config_file,      &pool.ca_directory, &pool.certificate_file,         &pool.key_file,
      &pool.proxy_file,       &pool.token_file,   &pool.bearer_token_file};
  for (auto& each : config.access_points) paths.push_back(&each.token_file);
  if (auto& node = config.kubernetes)
    paths.insert(paths.end(), {&node->kubeconfig, &node->client_ca_file, &node->certificate_file, &node->key_file});
  if (config.link) paths.push_back(&config.link->ca_file);
  for (auto* path : paths) {
    // To HTCondor, ONLY_ENV means that there is no config file.
    if (path->empty() || *path == "ONLY_ENV") continue;
    if (path->starts_with("~/") && !home.empty()) path->replace(0, 1, home);
    *path = io::absolute(*path);
  }
}

template <class T>
T or_refuse(result<T> outcome, std::string_view context = {}) {
  if (!outcome) throw validation_error(cat(context, outcome.error().message));
  return std::move(*outcome);
}

}  // namespace

result<loaded> parse(std::string_view yaml, std::string_view name) {
  return try_parse([&] {
    document file(yaml, name);
    const auto root = file.root();
    settings config;
    read_daemon(root, config);
    config.runtime = read_runtime(root);
    config.probes = read_probes(root);
    read_node_sections(root, config);
    read_cluster_sections(root, config);
    read_job_sections(root, config);
    read_network_section(root, config);
    read_access_points(root, config);
    refuse_mistyped_keys(file);
    warn_of_bare_keys(root);
    return loaded{
        .values = std::move(config), .warnings = file.warnings(), .python_plugin_lines = python_plugin_lines(root)};
  });
}

result<loaded> load(const flags& given, const string_map& environment) {
  return try_parse([&] {
    const auto name = given.file.empty() ? std::string(default_config_file) : given.file;
    const bool has_file = !given.file.empty() || io::exists(name);
    auto found = or_refuse(parse(has_file ? or_refuse(io::read_file(name, max_yaml_bytes)) : "", name));
    found.file = has_file ? name : "";
    auto& config = found.values;
    apply_environment(environment, config);
    config.port = given.port.value_or(config.port);
    config.htcondor = given.htcondor;
    make_paths_absolute(variable_in(environment, "HOME"), config);
    if (config.socket.size() >= sizeof(sockaddr_un::sun_path)) {
      throw validation_error(
          cat(name, ": Socket: ", config.socket, " is longer than the 107 bytes that a socket's path may have"));
    }
    if (const auto& path = config.inventory.gpu_registry; !path.empty()) {
      const auto registry = or_refuse(io::read_file(path, max_yaml_bytes), name + ": Inventory.GPURegistry: ");
      config.inventory.gpus = or_refuse(parse_gpu_registry(registry, path, found.warnings));
    }
    if (const auto& path = config.runtime.registry_auth_file; !path.empty()) {
      const auto logins = or_refuse(io::read_file(path, max_yaml_bytes), name + ": RegistryAuthFile: ");
      config.runtime.logins = or_refuse(parse_docker_config(logins, path, found.warnings));
    }
    return found;
  });
}

}  // namespace interlink::config
