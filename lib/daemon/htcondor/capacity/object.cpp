#include "daemon/htcondor/capacity/object.hpp"

#include "daemon/planner/labels.hpp"

namespace interlink::capacity {
namespace {

constexpr std::size_t max_label_value = 63;

/// A figure that was never known is set high, so that it keeps no pod away.
json::object capacity_json(figures known, const config::quota_settings& quota) {
  if (known.cpu.empty()) known.cpu = "10000";
  if (known.memory.empty()) known.memory = "4Ti";
  if (known.pods.empty()) known.pods = "5000";
  known = within_quota(std::move(known), quota);

  json::object amounts{{"cpu", known.cpu}, {"memory", known.memory}, {"pods", known.pods}};
  for (const auto& [resource, count] : known.accelerators) amounts[resource] = count;
  return amounts;
}

json::object labels_json(const config::node_settings& node, const std::string& name) {
  json::object labels{{"kubernetes.io/os", "linux"},
                      {"beta.kubernetes.io/os", "linux"},
                      {"alpha.service-controller.kubernetes.io/exclude-balancer", "true"},
                      {"node.kubernetes.io/exclude-from-external-load-balancers", "true"}};
  if (name.size() <= max_label_value) labels["kubernetes.io/hostname"] = name;
  for (const auto& [key, value] : node.labels) labels[key] = value;
  return labels;
}

std::string_view status_text(std::optional<bool> holds) {
  if (!holds) return "Unknown";
  return *holds ? "True" : "False";
}

json::object condition_json(const condition& given) {
  json::object item{{"type", given.type},
                    {"status", status_text(given.last.holds)},
                    {"reason", given.last.reason},
                    {"message", one_line(given.last.message)}};
  if (given.heartbeat > 0) item["lastHeartbeatTime"] = format_time(given.heartbeat);
  if (given.transition > 0) item["lastTransitionTime"] = format_time(given.transition);
  return item;
}

json::object node_status_json(const config::settings& config, const figures& known, const std::string& address,
                              std::span<const condition> conditions) {
  const auto capacity = capacity_json(known, config.capacity.quota);
  json::array listed_conditions;
  for (const auto& each : conditions) listed_conditions.emplace_back(condition_json(each));
  json::array addresses;
  addresses.emplace_back(json::object{{"type", "InternalIP"}, {"address", address}});
  const json::object kubelet_endpoint{{"Port", config.node.kubelet_port}};

  json::object status;
  status["capacity"] = capacity;
  status["allocatable"] = capacity;
  status["conditions"] = std::move(listed_conditions);
  status["addresses"] = std::move(addresses);
  status["daemonEndpoints"] = json::object{{"kubeletEndpoint", kubelet_endpoint}};
  status["nodeInfo"] = json::object{{"operatingSystem", "linux"}};
  return status;
}

bool others_can_reach(const std::string& address) {
  const bool is_loopback = address.starts_with("127.") || address == "::1";
  const bool is_wildcard = address == "0.0.0.0" || address == "::";
  return !is_loopback && !is_wildcard;
}

}  // namespace

std::string internal_address(const config::settings& config, const strings& own_addresses) {
  if (!config.node.internal_ip.empty()) return config.node.internal_ip;
  if (others_can_reach(config.address)) return config.address;
  for (const auto& address : own_addresses) {
    if (others_can_reach(address)) return address;
  }
  return "127.0.0.1";
}

string_map hardware_labels(const snapshot& pool) {
  constexpr std::size_t max_labels = 256;
  string_map labels;
  const auto add = [&labels](std::string_view prefix, std::string_view name) {
    auto key = plan::hardware_label(prefix, name);
    if (!key.empty() && labels.size() < max_labels) labels[std::move(key)] = "true";
  };
  for (const auto& hardware : pool.hardware_kinds) {
    for (const auto& gpu : hardware.gpus) add(plan::gpu_label_prefix, gpu.model);
    for (const auto& name : hardware.storage_classes) add(plan::storage_label_prefix, name);
    add(plan::fabric_label_prefix, hardware.fabric);
  }
  return labels;
}

std::string node_object(const config::settings& config, const report& content, const std::string& address,
                        std::span<const condition> conditions) {
  const auto& name = config.node.name;
  json::object spec;
  const bool has_taints = content.taints && !content.taints->empty();
  if (has_taints) spec["taints"] = taints_json(*content.taints);

  json::object object{{"apiVersion", "v1"}, {"kind", "Node"}};
  object["metadata"] = json::object{{"name", name}, {"labels", labels_json(config.node, name)}};
  object["spec"] = std::move(spec);
  object["status"] = node_status_json(config, content.resources, address, conditions);
  return to_text(object);
}

}  // namespace interlink::capacity
