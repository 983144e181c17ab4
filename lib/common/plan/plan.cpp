#include "common/plan/plan.hpp"

#include <algorithm>

#include "common/util/stored.hpp"

namespace interlink::plan {

std::string encode(const pod_plan& plan) { return stored::encode(plan); }

result<pod_plan> decode(std::string_view text) { return stored::decode_versioned<pod_plan>(text, format_version); }

image_source image_of(const container& spec) {
  auto logins = spec.more_logins;
  if (!spec.login.empty()) logins.insert(logins.begin(), spec.login);
  // The link's logins go by the owner, and are for the registry of the image that the job was submitted with.
  auto owner = spec.edited_image.empty() ? spec.name : cat(spec.name, "@", to_hex(stable_hash(spec.image)));
  return {std::move(owner), spec.image, spec.pull, std::move(logins), spec.image_roots};
}

void put_logins(string_map& message, const image_source& source) {
  const std::span<const std::string> logins(source.logins);
  message[source.owner] = logins.empty() ? "" : logins.front();
  if (logins.size() > 1) message[source.owner + "+"] = join(logins.subspan(1), " ");
}

std::optional<strings> find_logins(const string_map& message, const std::string& owner) {
  const auto first = message.find(owner);
  if (first == message.end()) return std::nullopt;
  const auto others = message.find(owner + "+");
  return split(others == message.end() ? first->second : cat(first->second, " ", others->second), " ");
}

std::chrono::seconds pull_timeout_of(const pod_plan& plan) {
  constexpr int default_seconds = 900;
  return std::chrono::seconds(plan.pull_timeout > 0 ? plan.pull_timeout : default_seconds);
}

const cluster_network* cluster_network_of(const pod_plan& plan) {
  return plan.network && plan.network->cluster ? &*plan.network->cluster : nullptr;
}

void fill_in_mark(container& spec, std::string_view mark, std::string_view value) {
  const auto fill = [&](std::string& text) { text = replace_all(text, mark, value); };
  for (auto& [name, text] : spec.env) fill(text);
  for (auto& variable : spec.file_variables) {
    if (variable.earlier) fill(*variable.earlier);
  }
  for (auto& mount : spec.mounts) fill(mount.sub_path);
  fill(spec.script);
  std::ranges::for_each(spec.command, fill);
  std::ranges::for_each(spec.args, fill);
  for (auto* probe : {&spec.probes.startup, &spec.probes.readiness, &spec.probes.liveness}) {
    if (*probe) std::ranges::for_each((*probe)->action.command, fill);
  }
}

void fill_in_addresses(pod_plan& plan, std::string_view machine_address) {
  auto pod_address = plan.private_network ? "127.0.0.1" : machine_address;
  if (const auto* const cluster = cluster_network_of(plan)) pod_address = cluster->address;
  for (auto& each : plan.containers) {
    fill_in_mark(each, pod_ip_mark, pod_address);
    fill_in_mark(each, host_ip_mark, machine_address);
  }
}

bool runs_only_once(const pod_plan& plan) {
  const auto never_restarts = [](const container& each) { return each.restart == k8s::restart_policy::never; };
  return plan.restart == k8s::restart_policy::never || std::ranges::any_of(plan.containers, never_restarts);
}

bool daemon_may_probe(const pod_plan& plan, const container& probed) {
  const auto suits = [](const std::optional<k8s::probe>& probe) {
    return !probe || (probe->action.kind != k8s::mechanism::exec && probe->action.host.empty());
  };
  const auto& probes = probed.probes;
  const bool has_machines_address = !plan.private_network && !plan.mesh && cluster_network_of(plan) == nullptr;
  return probed.role == k8s::container_role::main && has_machines_address && !plan.daemon_networks.empty() &&
         !probes.empty() && suits(probes.startup) && suits(probes.readiness) && suits(probes.liveness);
}

std::optional<std::string_view> local_source(std::string_view image) {
  for (const std::string_view scheme : {"docker-archive:", "oci-archive:", "oci:", "docker-daemon:", "file:"}) {
    if (image.starts_with(scheme)) return image.substr(scheme.size());
  }
  if (image.starts_with('/')) return image;
  return std::nullopt;
}

bool lies_below(std::string_view path, const strings& roots) {
  return std::ranges::any_of(roots, [&](std::string_view root) {
    return cat(path, "/").starts_with(cat(root.substr(0, root.find_last_not_of('/') + 1), "/"));
  });
}

bool paths_overlap(const std::string& first, const std::string& second) {
  return lies_below(first, {second}) || lies_below(second, {first});
}

}  // namespace interlink::plan
