#include <re2/re2.h>

#include <algorithm>

#include "common/util/ip_range.hpp"
#include "daemon/config/load.hpp"
#include "daemon/config/names.hpp"
#include "daemon/config/sections.hpp"

namespace interlink::config {
namespace {

std::vector<taint> read_taints(const entry& source) {
  std::vector<taint> taints;
  for (const auto& item : source.items()) {
    const auto effect = item["effect"];
    const taint read{item["key"].required_line(), item["value"].line(),
                     effect ? effect.choice({"NoSchedule", "PreferNoSchedule", "NoExecute"}) : effect.required_line()};
    if (const auto error_message = taint_error(read)) item.refuse(*error_message);
    const auto repeats = [&](const taint& other) { return other.key == read.key && other.effect == read.effect; };
    if (taints.size() >= 256) item.refuse("a node may have at most 256 taints");
    if (std::ranges::any_of(taints, repeats)) item.refuse("another taint has the same key and effect");
    taints.push_back(read);
  }
  return taints;
}

capacity_settings read_capacity(const entry& source) {
  capacity_settings capacity;
  if (const auto mode = source["Mode"])
    capacity.mode = mode.choice({"available", "total"}) == "total" ? capacity_mode::total : capacity_mode::available;
  capacity.refresh_seconds = source["RefreshSeconds"].number(capacity.refresh_seconds, 1, 86400);
  capacity.minimum_cpu = source["Minimum"]["CPU"].amount().value_or(capacity.minimum_cpu);
  capacity.minimum_memory = read_memory(source["Minimum"]["Memory"]).value_or(capacity.minimum_memory);
  const auto quota = source["Quota"];
  capacity.quota = {quota["CPU"].amount(), read_memory(quota["Memory"]), quota["Pods"].amount(), quota["GPU"].amount()};
  return capacity;
}

node_settings read_node(const entry& source) {
  node_settings node{.internal_ip = source["InternalIP"].line()};
  node.name = source["Name"].line(node.name);
  if (!is_dns_name(node.name)) {
    source["Name"].refuse(cat(quote(node.name), " may hold only lower-case letters, digits, '-' and '.'"));
  }
  if (!node.internal_ip.empty() && (node.internal_ip.contains('/') || !ip_range::parse(node.internal_ip))) {
    source["InternalIP"].refuse(cat(quote(node.internal_ip), " is not an IP address"));
  }
  node.kubelet_port = source["KubeletPort"].number(node.kubelet_port, 1, 65535);
  for (const auto& [key, value] : source["Labels"].members()) {
    if (!is_qualified_name(key)) value.refuse("is not a label key such as example.com/site");
    if (!is_label_value(value.line())) value.refuse("may hold only up to 63 letters, digits, '-', '_' and '.'");
    node.labels[key] = value.line();
  }
  node.not_ready_after_seconds = source["NotReadyAfterSeconds"].number(node.not_ready_after_seconds, 0, INT32_MAX);
  return node;
}

/// Takes 1, v1, 1.2 and v1.2.3-rc.1+build alike.
void check_inventory_version(const entry& source) {
  const auto given = source.line("v1");
  std::string_view core = given;
  if (core.starts_with('v') || core.starts_with('V')) core.remove_prefix(1);
  core = core.substr(0, core.find_first_of("-+"));
  const auto parts = split(core, ".");
  const auto numeric = [](const std::string& part) { return to_number<unsigned>(part).has_value(); };
  if (parts.empty() || parts.size() > 3 || join(parts, ".") != core || !std::ranges::all_of(parts, numeric)) {
    source.refuse(cat(quote(given), " is not a version such as v1 or 1.0.0"));
  }
  if (to_number(parts[0]) != 1) source.refuse(cat(quote(given), " is not known to this release, which reads v1"));
}

std::string checked_regex(const entry& source, std::string pattern) {
  const RE2 compiled(pattern, RE2::Quiet);
  if (!compiled.ok()) source.refuse(cat(quote(pattern), " is not a regular expression: ", one_line(compiled.error())));
  return pattern;
}

strings read_classes(const entry& source) {
  strings classes;
  for (const auto& item : source.items()) {
    if (!is_word(classes.emplace_back(item.line()), "-_.")) item.refuse("is not the name of a storage class");
  }
  return classes;
}

inventory_settings read_inventory(const entry& source) {
  check_inventory_version(source["Version"]);
  inventory_settings inventory{.cluster_storage = read_classes(source["ClusterStorage"])};
  for (const auto& item : source["Exclude"]["Nodes"].items()) {
    if (auto pattern = read_submit_text(item); !pattern.empty()) {
      inventory.excluded_nodes.push_back(checked_regex(item, std::move(pattern)));
    }
  }
  for (const auto& item : source["Exclude"]["NodeStorage"].items()) {
    const auto filter = item["NodeFilter"];
    inventory.excluded_storage.push_back(
        {checked_regex(filter, filter.required_line()), read_classes(item["Classes"])});
  }
  for (const auto& item : source["Interconnect"]["ResourcePatterns"].items()) {
    if (!is_word(inventory.interconnect_patterns.emplace_back(item.line()), "_*?[]!^-")) {
      item.refuse("must be a glob or prefix of HTCondor machine resources, whose names are letters, digits and '_'");
    }
  }
  inventory.gpu_registry = source["GPURegistry"].line();
  return inventory;
}

std::string pci_id(const entry& source, std::string_view key) {
  auto id = lowercase(key);
  if (id.starts_with("0x")) id.erase(0, 2);
  if (id.size() != 4 || !to_number<unsigned>(id, 16)) source.refuse("is not a PCI id of four hexadecimal digits");
  return id;
}

}  // namespace

void read_node_sections(const entry& root, settings& config) {
  if (root["Taints"]) config.taints = read_taints(root["Taints"]);
  config.capacity = read_capacity(root["Capacity"]);
  config.capacity.script = root["ClusterResourcesScript"].text();
  config.node = read_node(root["Node"]);
  config.inventory = read_inventory(root["Inventory"]);
}

result<gpu_models> parse_gpu_registry(std::string_view yaml, std::string_view name, strings& warnings) {
  return try_parse([&] {
    document file(yaml, name);
    gpu_models models;
    for (const auto& [vendor_id, vendor] : file.root().members()) {
      const auto prefix = pci_id(vendor, vendor_id) + ":";
      const auto vendor_name = vendor["Name"].required_line();
      for (const auto& [device_id, device] : vendor["Devices"].members()) {
        models[prefix + pci_id(device, device_id)] = {
            .vendor = vendor_name,
            .model = device["Model"].required_line(),
            .interface = device["Interface"].line(),
            .memory_mib = read_memory(device["Memory"]).value_or(k8s::quantity()).floor(k8s::mebibyte)};
      }
    }
    std::ranges::move(file.warnings(), std::back_inserter(warnings));
    return models;
  });
}

}  // namespace interlink::config
