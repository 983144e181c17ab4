#include "node/capacity.hpp"

#include <algorithm>

#include "settings/names.hpp"

namespace interlink::node {
namespace {

using kube::quantity;

std::string cpu_text(quantity amount) {
  const bool whole = quantity::of(amount.floor()) == amount || amount.floor() > INT32_MAX;
  return whole ? cat(amount.floor()) : cat(amount.thousandths(), "m");
}

std::string memory_text(quantity amount) {
  const auto bytes = amount.floor();
  return bytes % kube::mebibyte == 0 ? cat(bytes / kube::mebibyte, "Mi") : cat(bytes);
}

std::string count_text(quantity amount) { return cat(amount.floor()); }

void cap(std::string& figure, const std::optional<quantity>& quota, std::string (*as_text)(quantity)) {
  if (quota && quantity::parse(figure) > quota) figure = as_text(*quota);
}

std::string read_figure(const field& source, bool whole) {
  if (!source) return {};
  const auto* real = source.value()->if_double();
  auto text = source.value()->is_number() ? to_text(*source.value()) : source.text();
  if (text.empty()) return {};
  const auto amount = quantity::parse(text);
  if (!amount) source.refuse(quote(text) + " is not a quantity such as 2, 500m or 1.5Gi");
  if (whole && quantity::of(amount->floor()) != *amount) source.refuse("must be a whole number");
  return real != nullptr ? cpu_text(*amount) : text;
}

figures read_figures(const field& source) {
  figures found{read_figure(source["cpu"], false), read_figure(source["memory"], false),
                read_figure(source["pods"], true)};
  for (const auto& item : source["accelerators"].items()) {
    const auto type = item["resourceType"].required_text();
    if (!type.contains('/') || !config::is_qualified_name(type)) {
      item["resourceType"].refuse(quote(type) + " is not a name such as nvidia.com/gpu");
    }
    const auto& count = found.accelerators[type] = read_figure(item["available"], true);
    if (count.empty()) item["available"].refuse("is required");
  }
  return found;
}

std::vector<config::taint> read_script_taints(const field& source) {
  std::vector<config::taint> taints;
  for (const auto& item : source.items()) {
    taints.push_back({item["key"].text(), item["value"].text(), item["effect"].text()});
    if (const auto problem = config::taint_problem(taints.back())) item.refuse(*problem);
  }
  return taints;
}

}  // namespace

figures pool_figures(const snapshot& pool, const config::capacity_settings& rules) {
  auto offered = rules.total ? pool.total : pool.free;
  // Kubernetes subtracts the requests of this node's pods itself.
  if (!rules.total) offered.add(pool.held);
  const auto cpu = std::max(quantity::of(offered.amounts.cpus), rules.minimum_cpu);
  const auto mebibytes = std::min(offered.amounts.memory_mib, INT64_MAX / kube::mebibyte);
  const auto memory = std::max(quantity::of(mebibytes * kube::mebibyte), rules.minimum_memory);
  // Every job takes at least one whole CPU.
  figures found{cpu_text(cpu), memory_text(memory), cat(cpu.ceil())};
  // A figure that is left out keeps its last value in Kubernetes, so devices that are all taken read as zero.
  for (const auto& installed : pool.total.devices) found.accelerators[installed.first] = "0";
  for (const auto& [resource, count] : offered.devices) found.accelerators[resource] = cat(count);
  return found;
}

result<report> read_report(std::string_view output) {
  return parse_json(output).and_then([](const json::value& value) {
    return reading([&] {
      const field root(value, "");
      if (!value.is_object()) root.refuse("must be an object");
      report found{.status = root["status"].text("ok"), .resources = read_figures(root["resources"])};
      if (root["taints"]) found.taints = read_script_taints(root["taints"]);
      return found;
    });
  });
}

figures within_quota(figures given, const config::quota_settings& quota) {
  // Scripts seldom count pods, and the quota would then limit nothing.
  if (given != figures() && given.pods.empty() && quota.pods) given.pods = count_text(*quota.pods);
  cap(given.cpu, quota.cpu, cpu_text);
  cap(given.memory, quota.memory, memory_text);
  cap(given.pods, quota.pods, count_text);
  for (auto& [resource, count] : given.accelerators) {
    if (resource.ends_with("/gpu") || resource.starts_with("gpu.")) cap(count, quota.gpu, count_text);
  }
  return given;
}

void zero_vanished(figures& now, string_map& reported) {
  constexpr std::size_t max_remembered = 256;
  if (now == figures()) return;
  now.accelerators.insert(reported.begin(), reported.end());
  for (const auto& each : now.accelerators) {
    if (reported.size() < max_remembered) reported.emplace(each.first, "0");
  }
}

json::array taints_json(const std::vector<config::taint>& taints) {
  json::array list;
  for (const auto& taint : taints) {
    json::object item{{"key", taint.key}};
    if (!taint.value.empty()) item["value"] = taint.value;
    item["effect"] = taint.effect;
    list.emplace_back(std::move(item));
  }
  return list;
}

std::string ping_json(const report& content) {
  const auto& known = content.resources;
  json::object resources;
  if (!known.cpu.empty()) resources["cpu"] = known.cpu;
  if (!known.memory.empty()) resources["memory"] = known.memory;
  if (!known.pods.empty()) resources["pods"] = known.pods;
  json::array accelerators;
  for (const auto& [resource, count] : known.accelerators) {
    accelerators.emplace_back(json::object{{"resourceType", resource}, {"available", count}});
  }
  if (!accelerators.empty()) resources["accelerators"] = std::move(accelerators);

  json::object answer{{"status", content.status}};
  if (!resources.empty()) answer["resources"] = std::move(resources);
  if (content.taints) answer["taints"] = taints_json(*content.taints);
  return to_text(answer);
}

}  // namespace interlink::node
