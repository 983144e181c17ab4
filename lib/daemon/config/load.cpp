#include "daemon/config/load.hpp"

#include <nss.h>
#include <pwd.h>
#include <sys/un.h>

#include "common/util/ip_range.hpp"
#include "daemon/config/docker_config.hpp"
#include "daemon/config/sections.hpp"
#include "common/io/files.hpp"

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
  // A static program cannot load the modules of another C library, such as those for LDAP.
  [[maybe_unused]] static const int pinned = __nss_configure_lookup("passwd", "files");
  const auto* const account = getpwnam(name.c_str());
  if (account == nullptr)
    source.refuse(cat(quote(name), " is not in /etc/passwd; give the number that `id -u` prints"));
  return account->pw_uid;
}

void read_daemon(const entry& root, settings& site) {
  site.address = read_address(root["SidecarAddress"], site.address);
  site.port = root["SidecarPort"].number(site.port, 1, 65535);
  site.socket = root["Socket"].line();
  if (site.socket.starts_with("unix://")) site.socket.erase(0, std::string_view("unix://").size());
  for (const auto& user : root["SidecarUsers"].items()) site.sidecar_uids.push_back(read_user(user));
  site.data_folder = root["DataRootFolder"].line(site.data_folder);
  site.verbose = root["VerboseLogging"].flag(false);
  site.errors_only = root["ErrorsOnlyLogging"].flag(false);
  if (const auto size = root["MaxPodLogSize"].amount()) site.max_log_bytes = size->floor();
  if (site.max_log_bytes < 2 * kube::mebibyte || site.max_log_bytes > kube::mebibyte * kube::mebibyte) {
    root["MaxPodLogSize"].refuse("must be from 2Mi to 1Ti");
  }
  if (const auto size = root["MaxTotalLogSize"].amount()) site.max_total_log_bytes = size->floor();
  if (site.max_total_log_bytes < 2 * kube::mebibyte) root["MaxTotalLogSize"].refuse("must be at least 2Mi");
  site.delete_unasked_seconds = root["DeleteUnaskedAfterSeconds"].number(site.delete_unasked_seconds, 0, INT32_MAX);
  if (site.delete_unasked_seconds > 0 && site.delete_unasked_seconds < 300)
    root["DeleteUnaskedAfterSeconds"].warn("interLink can take minutes to ask about each of many pods");
  site.queue_poll_seconds = root["QueuePollSeconds"].number(0, 0, 3600);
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
    if (!network::parse(networks.emplace_back(item.line()))) {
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

/// The lines that undo the defaults which the Python plugin lacks, for a file that may have been written for it.
strings python_plugin_lines(const entry& root) {
  if (root["Policy"] || root["Kubernetes"]) return {};
  strings lines{"Policy: {HostMode: true, ShellAnnotations: true, HostPaths: [/]}"};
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

void apply_environment(const string_map& environment, settings& site) {
  if (const auto text = variable_in(environment, "SIDECARPORT"); !text.empty()) {
    site.port = to_number<std::uint16_t>(text).value_or(0);
    if (site.port == 0) throw refusal(cat("SIDECARPORT: ", quote(text), " is not a whole number from 1 to 65535"));
  }
  const auto override_quota = [&](std::string_view name, std::optional<kube::quantity>& quota) {
    const auto text = variable_in(environment, name);
    if (text.empty()) return;
    quota = kube::quantity::parse(text);
    if (!quota) throw refusal(cat(name, ": ", quote(text), " is not a quantity such as 2, 500m or 1.5Gi"));
  };
  override_quota("INTERLINK_QUOTA_CPU", site.capacity.quota.cpu);
  override_quota("INTERLINK_QUOTA_MEMORY", site.capacity.quota.memory);
  override_quota("INTERLINK_QUOTA_PODS", site.capacity.quota.pods);
  override_quota("INTERLINK_QUOTA_GPU", site.capacity.quota.gpu);
}

void make_paths_absolute(const std::string& home, settings& site) {
  auto& pool = site.htcondor;
  std::vector paths{&site.data_folder, &site.socket,     &site.inventory.gpu_registry, &site.runtime.registry_auth_file,
                    &pool.config_file, &pool.ca_folder,  &pool.certificate_file,       &pool.key_file,
                    &pool.proxy_file,  &pool.token_file, &pool.bearer_token_file};
  for (auto& each : site.access_points) paths.push_back(&each.token_file);
  if (auto& node = site.kubernetes)
    paths.insert(paths.end(), {&node->kubeconfig, &node->client_ca_file, &node->certificate_file, &node->key_file});
  if (site.link) paths.push_back(&site.link->ca_file);
  for (auto* path : paths) {
    // To HTCondor, ONLY_ENV means that there is no config file.
    if (path->empty() || *path == "ONLY_ENV") continue;
    if (path->starts_with("~/") && !home.empty()) path->replace(0, 1, home);
    *path = os::absolute(*path);
  }
}

template <class T>
T or_refuse(result<T> outcome, std::string_view context = {}) {
  if (!outcome) throw refusal(cat(context, outcome.error().message));
  return std::move(*outcome);
}

}  // namespace

result<loaded> parse(std::string_view yaml, std::string_view name) {
  return reading([&] {
    document file(yaml, name);
    const auto root = file.root();
    settings site;
    read_daemon(root, site);
    site.runtime = read_runtime(root);
    site.probes = read_probes(root);
    read_node_sections(root, site);
    read_cluster_sections(root, site);
    read_job_sections(root, site);
    read_access_points(root, site);
    refuse_mistyped_keys(file);
    return loaded{
        .values = std::move(site), .warnings = file.warnings(), .python_plugin_lines = python_plugin_lines(root)};
  });
}

result<loaded> load(const flags& given, const string_map& environment) {
  return reading([&] {
    const auto name = given.file.empty() ? std::string(default_config_file) : given.file;
    const bool has_file = !given.file.empty() || os::exists(name);
    auto found = or_refuse(parse(has_file ? or_refuse(os::read_file(name, max_yaml_bytes)) : "", name));
    found.file = has_file ? name : "";
    auto& site = found.values;
    apply_environment(environment, site);
    site.port = given.port.value_or(site.port);
    site.htcondor = given.htcondor;
    make_paths_absolute(variable_in(environment, "HOME"), site);
    if (site.socket.size() >= sizeof(sockaddr_un::sun_path)) {
      throw refusal(
          cat(name, ": Socket: ", site.socket, " is longer than the 107 bytes that a socket's path may have"));
    }
    if (const auto& path = site.inventory.gpu_registry; !path.empty()) {
      const auto registry = or_refuse(os::read_file(path, max_yaml_bytes), name + ": Inventory.GPURegistry: ");
      site.inventory.gpus = or_refuse(parse_gpu_registry(registry, path, found.warnings));
    }
    if (const auto& path = site.runtime.registry_auth_file; !path.empty()) {
      const auto logins = or_refuse(os::read_file(path, max_yaml_bytes), name + ": RegistryAuthFile: ");
      site.runtime.logins = or_refuse(parse_docker_config(logins, path, found.warnings));
    }
    return found;
  });
}

}  // namespace interlink::config
