#include "daemon/planner/network.hpp"

#include <algorithm>
#include <set>

#include "daemon/planner/hardware.hpp"
#include "daemon/planner/policy.hpp"

namespace interlink::plan {
namespace {

constexpr std::string_view network_key = "htcondor-job.vk.io/network";
constexpr std::size_t max_kernel_hostname = 64;

/// A kubelet's default list. Each is kept by a namespace of the pod's, and harms no other pod.
constexpr std::array safe_sysctls{"kernel.shm_rmid_forced",
                                  "net.ipv4.ip_local_port_range",
                                  "net.ipv4.ip_local_reserved_ports",
                                  "net.ipv4.ip_unprivileged_port_start",
                                  "net.ipv4.ping_group_range",
                                  "net.ipv4.tcp_fin_timeout",
                                  "net.ipv4.tcp_keepalive_intvl",
                                  "net.ipv4.tcp_keepalive_probes",
                                  "net.ipv4.tcp_keepalive_time",
                                  "net.ipv4.tcp_notsent_lowat",
                                  "net.ipv4.tcp_rmem",
                                  "net.ipv4.tcp_slow_start_after_idle",
                                  "net.ipv4.tcp_syncookies",
                                  "net.ipv4.tcp_wmem"};

enum class network_kind : std::uint8_t { own, host, loopback_only };

void check_host_network(std::string_view asked_by, const config::settings& config) {
  if (config.policy.host_network) return;
  const auto why = cat(asked_by, ": needs the machine's network, which is switched off here");
  throw validation_error(forbidden_unless(why, "HostNetwork", "true"), fault::forbidden);
}

/// Nothing if the pod leaves it to the config.
std::optional<network_kind> requested_network(const k8s::pod& pod, const config::settings& config) {
  const auto name = annotation(pod.id, network_key);
  if (name == "private") return network_kind::loopback_only;
  if (name == "own" && pod.host_network) refuse_annotation(network_key, "cannot be own with hostNetwork: true");
  if (name == "own") return network_kind::own;
  if (!name.empty() && name != "host") refuse_annotation(network_key, "must be own, host or private");
  if (name.empty() && !pod.host_network) return std::nullopt;
  check_host_network(pod.host_network ? "pod.spec.hostNetwork" : cat("pod.metadata.annotations.", network_key), config);
  return network_kind::host;
}

network_kind default_network(const pod_plan& plan, const k8s::pod& pod, const config::settings& config) {
  // These have a shell on the machine already. interLink's tunnel calls the pod on the loopback that the script has,
  // and its mesh makes a network of its own.
  const bool has_tunnel = !trim(annotation(pod.id, "interlink.eu/wstunnel-client-commands")).empty() ||
                          plan.pre_exec_script.contains("wstunnel");
  const bool has_no_image = std::ranges::all_of(plan.containers, &std::string::empty, &container::image);
  if (has_tunnel || plan.mesh || has_no_image) return network_kind::host;
  const bool names_a_fabric = !trim(annotation(pod.id, fabric_annotation)).empty();
  if (plan.interconnect || names_a_fabric) {
    // RDMA finds its devices by the addresses of the machine's interfaces.
    check_host_network("a pod on a fabric", config);
    return network_kind::host;
  }
  return config.network.is_host_by_default ? network_kind::host : network_kind::own;
}

string_map read_sysctls(const field& source, network_kind network) {
  constexpr std::size_t max_value_size = 1024;
  string_map sysctls;
  for (const auto& item : source.items()) {
    const auto name = replace_all(item["name"].required_text(), "/", ".");
    const auto forbidden = cat("forbidden sysctl: ", quote(name));
    if (!std::ranges::contains(safe_sysctls, name)) item["name"].refuse(forbidden + " not allowlisted");
    if (name.starts_with("net.") && network == network_kind::host)
      item["name"].refuse(forbidden + " not allowed with host net enabled");
    const auto value = item["value"].text();
    if (value.size() > max_value_size) item["value"].refuse("is too long");
    sysctls[name] = value;
  }
  return sysctls;
}

/// Text that becomes one word of resolv.conf.
std::string read_resolver_word(const field& source) {
  auto text = source.required_text();
  if (text.size() > 254 || !is_word(text, "-_.")) source.refuse(cat(quote(text), " cannot stand in resolv.conf"));
  return text;
}

k8s::dns_config read_dns_config(const field& source) {
  k8s::dns_config dns;
  for (const auto& item : source["nameservers"].items()) dns.nameservers.push_back(k8s::read_address(item));
  for (const auto& item : source["searches"].items()) dns.searches.push_back(read_resolver_word(item));
  for (const auto& item : source["options"].items()) {
    auto& option = dns.options.emplace_back(read_resolver_word(item["name"]));
    if (!item["value"].text().empty()) option += ":" + read_resolver_word(item["value"]);
  }
  return dns;
}

/// Without a cluster's DNS, a kubelet too takes ClusterFirst for Default.
void plan_resolver(pod_plan& plan, const field& spec) {
  const auto policy = spec["dnsPolicy"].choice({"ClusterFirst", "ClusterFirstWithHostNet", "Default", "None"});
  const auto added = read_dns_config(spec["dnsConfig"]);
  if (policy == "None" && added.nameservers.empty())
    spec["dnsConfig"]["nameservers"].refuse("is required with dnsPolicy: None");
  if (added != k8s::dns_config{}) plan.dns = dns_settings{.added = added, .replaces_machines = policy == "None"};
}

/// As a kubelet, the node keeps a pod waiting whose name does not fit.
void take_full_hostname(pod_plan& plan, const k8s::pod& pod, const field& setting, pod_origin origin) {
  const auto& name = plan.full_hostname;
  if (name.size() > max_kernel_hostname) {
    setting.refuse(cat("failed to construct FQDN from pod hostname and cluster domain, FQDN ", name, " is too long (",
                       max_kernel_hostname, " characters is the max, ", name.size(), " characters requested)"),
                   origin == pod_origin::node ? fault::unavailable : fault::malformed);
  }
  plan.hostname = name;
  for (std::size_t index = 0; index < pod.containers.size(); ++index) {
    if (!pod.containers[index].env.contains("HOSTNAME")) plan.containers[index].env["HOSTNAME"] = name;
  }
}

std::vector<k8s::container_port> declared_ports(const k8s::pod& pod) {
  std::vector<k8s::container_port> all;
  for (const auto& each : pod.containers) all.insert(all.end(), each.ports.begin(), each.ports.end());
  return all;
}

/// Where the pod's address is its machine's, a Service calls the containerPort there, beside any hostPort. A hostIP
/// narrows who may call, and so opens nothing but its hostPort.
std::vector<k8s::port_mapping> published_ports(const std::vector<k8s::container_port>& declared,
                                               bool has_machines_address) {
  std::set<k8s::port_mapping> mappings;
  std::set<k8s::port> host_ports;
  for (const auto& each : declared) {
    if (each.host_port == 0) continue;
    const k8s::port on_machine{each.host_port, each.port.udp};
    mappings.insert({on_machine, each.port.number, each.host_ip});
    host_ports.insert(on_machine);
  }
  for (const auto& each : declared) {
    const bool is_called_there = has_machines_address && each.host_ip.empty();
    if (is_called_there && !host_ports.contains(each.port)) mappings.insert({each.port, each.port.number, ""});
  }
  return {mappings.begin(), mappings.end()};
}

void plan_ports(pod_plan& plan, const k8s::pod& pod) {
  if (plan.private_network || plan.mesh) return;
  const auto declared = declared_ports(pod);
  std::set<k8s::port> ports;
  for (const auto& each : declared) ports.insert(each.port);
  plan.ports.assign(ports.begin(), ports.end());
  if (plan.network) plan.network->ports = published_ports(declared, !plan.network->cluster);
}

void add_notices(pod_plan& plan, const k8s::pod& pod) {
  if (plan.network) return;
  const auto is_moved = [](const k8s::container_port& each) {
    return each.host_port != 0 && each.host_port != each.port.number;
  };
  if (std::ranges::any_of(declared_ports(pod), is_moved))
    plan.notices.emplace_back("a hostPort leads to another containerPort only on a network of the pod's own");
  if (plan.dns && std::ranges::any_of(plan.containers, &std::string::empty, &container::image))
    plan.notices.emplace_back("dnsConfig applies in host mode only on a network of the pod's own");
}

void join_cluster_network(pod_plan& plan, const k8s::pod& pod, const field& spec, const config::settings& config) {
  const auto dns_policy = spec["dnsPolicy"].text("ClusterFirst");
  if (plan.network) {
    plan.version = format_version;
    plan.network->is_required = true;
    plan.network->cluster = {.domain = config.network.cluster_domain,
                             .namespace_name = pod.id.namespace_name,
                             .asks_cluster_dns = dns_policy.starts_with("ClusterFirst")};
  } else if (dns_policy == "ClusterFirstWithHostNet" && !plan.private_network) {
    plan.notices.emplace_back(
        "the machine's network does not reach the cluster's DNS, so ClusterFirstWithHostNet acts as Default");
  }
}

}  // namespace

void plan_names(pod_plan& plan, const k8s::pod& pod, const field& spec, const config::settings& config,
                pod_origin origin) {
  constexpr std::size_t max_label = 63;
  plan.host_aliases = pod.host_aliases;
  if (pod.host_network) return;
  if (pod.overrides_hostname) {
    if (pod.hostname.size() > max_kernel_hostname)
      spec["hostnameOverride"].refuse(cat("may have at most ", max_kernel_hostname, " characters"));
    plan.hostname = pod.hostname;
    return;
  }
  plan.hostname = pod.hostname.substr(0, max_label);
  plan.hostname.erase(plan.hostname.find_last_not_of("-.") + 1);
  if (pod.subdomain.empty()) return;
  plan.full_hostname =
      cat(plan.hostname, ".", pod.subdomain, ".", pod.id.namespace_name, ".svc.", config.network.cluster_domain);
  if (const auto setting = spec["setHostnameAsFQDN"]; setting.flag()) take_full_hostname(plan, pod, setting, origin);
}

void plan_network(planned_pod& planned, const field& spec, const config::settings& config, pod_origin origin) {
  auto& plan = planned.plan;
  const auto& pod = planned.pod;
  const auto requested = requested_network(pod, config);
  const auto network = requested ? *requested : default_network(plan, pod, config);
  plan.private_network = network == network_kind::loopback_only;
  plan.sysctls = read_sysctls(spec["securityContext"]["sysctls"], network);
  if (network == network_kind::own) {
    const bool has_network_sysctl =
        std::ranges::any_of(plan.sysctls, [](const auto& each) { return each.first.starts_with("net."); });
    plan.network = own_network{.is_required = requested || has_network_sysctl || !config.policy.host_network};
  }
  if (origin == pod_origin::node && !config.network.pod_cidr.empty()) join_cluster_network(plan, pod, spec, config);
  // A job script starts the containers by itself.
  if (planned.scripted) return;
  plan_names(plan, pod, spec, config, origin);
  plan_ports(plan, pod);
  plan_resolver(plan, spec);
  add_notices(plan, pod);
}

}  // namespace interlink::plan
