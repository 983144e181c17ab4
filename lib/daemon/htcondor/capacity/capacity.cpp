#include "daemon/htcondor/capacity/capacity.hpp"

#include <algorithm>

#include "daemon/config/names.hpp"

namespace interlink::capacity {
namespace {

using k8s::quantity;

constexpr std::string_view ephemeral_storage = "ephemeral-storage";

/// Whole CPUs where that is exact, and thousandths otherwise.
std::string cpu_text(quantity amount) {
  const bool too_large_for_thousandths = amount.floor() > INT32_MAX;
  const bool is_whole = quantity::of(amount.floor()) == amount;
  if (is_whole || too_large_for_thousandths) return cat(amount.floor());
  return cat(amount.thousandths(), "m");
}

/// Mebibytes where that is exact, and bytes otherwise.
std::string memory_text(quantity amount) {
  const auto bytes = amount.floor();
  if (bytes % k8s::mebibyte == 0) return cat(bytes / k8s::mebibyte, "Mi");
  return cat(bytes);
}

std::string count_text(quantity amount) { return cat(amount.floor()); }

/// `count` of `unit` bytes, or as many as fit in 63 bits.
quantity bytes_of(std::int64_t count, std::int64_t unit) {
  return quantity::of(std::min(count, INT64_MAX / unit) * unit);
}

void apply_quota(std::string& figure, const std::optional<quantity>& quota, std::string (*as_text)(quantity)) {
  if (quota && quantity::parse(figure) > quota) figure = as_text(*quota);
}

bool is_gpu_resource(std::string_view resource) { return resource.ends_with("/gpu") || resource.starts_with("gpu."); }

/// A quantity that the script gave as a string or as a number; empty if it gave none.
std::string read_figure(const field& source) {
  if (!source) return {};
  const auto& value = source.value();
  auto text = value.is_number() ? to_text(value) : source.text();
  if (text.empty()) return {};

  const auto amount = quantity::parse(text);
  if (!amount) source.refuse(quote(text) + " is not a quantity such as 2, 500m or 1.5Gi");
  // Boost.JSON writes a real as 1.5E0.
  if (value.is_double()) return cpu_text(*amount);
  return text;
}

std::string read_whole_figure(const field& source) {
  auto text = read_figure(source);
  const auto amount = quantity::parse(text);
  const bool has_fraction = amount && quantity::of(amount->floor()) != *amount;
  if (has_fraction) source.refuse("must be a whole number");
  return text;
}

string_map read_accelerators(const field& source) {
  string_map accelerators;
  for (const auto& item : source.items()) {
    const auto resource = item["resourceType"].required_text();
    const bool is_extended_resource = resource.contains('/') && config::is_qualified_name(resource);
    if (!is_extended_resource && resource != ephemeral_storage) {
      item["resourceType"].refuse(quote(resource) + " is not a name such as nvidia.com/gpu");
    }

    auto available = read_whole_figure(item["available"]);
    if (available.empty()) item["available"].refuse("is required");
    // Disk is natural to give with a suffix, and is sent in bytes like the pool's own.
    if (resource == ephemeral_storage) available = count_text(*quantity::parse(available));
    accelerators[resource] = std::move(available);
  }
  return accelerators;
}

figures read_figures(const field& source) {
  figures found;
  found.cpu = read_figure(source["cpu"]);
  found.memory = read_figure(source["memory"]);
  found.pods = read_whole_figure(source["pods"]);
  found.accelerators = read_accelerators(source["accelerators"]);
  return found;
}

std::vector<config::taint> read_script_taints(const field& source) {
  std::vector<config::taint> taints;
  for (const auto& item : source.items()) {
    taints.push_back({item["key"].text(), item["value"].text(), item["effect"].text()});
    if (const auto error_message = config::taint_error(taints.back())) item.refuse(*error_message);
  }
  return taints;
}

slot_resources offered_resources(const snapshot& pool, config::capacity_mode mode) {
  if (mode == config::capacity_mode::total) return pool.total;
  // Kubernetes subtracts the requests of this node's pods itself.
  auto available = pool.free;
  available.add(pool.held);
  available.add(pool.kept);
  return available;
}

}  // namespace

figures pool_figures(const snapshot& pool, const config::capacity_settings& rules, config::capacity_mode default_mode) {
  const auto offered = offered_resources(pool, rules.mode.value_or(default_mode));
  const auto cpu = std::max(quantity::of(offered.amounts.cpus), rules.minimum_cpu);
  const auto memory = std::max(bytes_of(offered.amounts.memory_mib, k8s::mebibyte), rules.minimum_memory);
  const auto disk = bytes_of(offered.amounts.disk_kib, k8s::kibibyte);

  // Every job takes at least one whole CPU.
  figures found{.cpu = cpu_text(cpu), .memory = memory_text(memory), .pods = cat(cpu.ceil())};
  found.accelerators.emplace(ephemeral_storage, count_text(disk));
  // A figure that is left out keeps its last value in Kubernetes, so devices that are all taken read as zero.
  for (const auto& installed : pool.total.devices) found.accelerators[installed.first] = "0";
  for (const auto& [resource, count] : offered.devices) found.accelerators[resource] = cat(count);
  return found;
}

result<report> read_report(std::string_view output) {
  const auto document = parse_json(output);
  if (!document) return std::unexpected(document.error());

  return try_parse([&] {
    const field root(*document, "");
    if (!document->is_object()) root.refuse("must be an object");
    report found;
    found.status = root["status"].text("ok");
    found.resources = read_figures(root["resources"]);
    if (root["taints"]) found.taints = read_script_taints(root["taints"]);
    return found;
  });
}

figures within_quota(figures given, const config::quota_settings& quota) {
  // Scripts seldom count pods, and the quota would then limit nothing.
  const bool omits_pods = !given.empty() && given.pods.empty();
  if (omits_pods && quota.pods) given.pods = count_text(*quota.pods);

  apply_quota(given.cpu, quota.cpu, cpu_text);
  apply_quota(given.memory, quota.memory, memory_text);
  apply_quota(given.pods, quota.pods, count_text);
  for (auto& [resource, count] : given.accelerators) {
    if (is_gpu_resource(resource)) apply_quota(count, quota.gpu, count_text);
  }
  return given;
}

figures outage_capacity::withdraw(const figures& usual) {
  is_withdrawn_ = true;
  // Where a script counts no pods, that figure is interLink's own, and could not be put back.
  const bool counts_all_but_pods = usual.pods.empty() && !usual.cpu.empty();
  if (counts_all_but_pods) return {.cpu = "0"};
  has_zeroed_pods_ = true;
  return {.pods = "0"};
}

figures outage_capacity::restore(figures usual) {
  constexpr std::string_view interlinks_default_pods = "10000";
  is_withdrawn_ = false;
  if (std::exchange(has_zeroed_pods_, false) && usual.pods.empty()) usual.pods = interlinks_default_pods;
  return usual;
}

void zero_vanished(figures& now, string_map& reported) {
  constexpr std::size_t max_remembered = 256;
  // A source that is silent has not said that anything is gone.
  if (now.empty()) return;

  // This leaves alone those that are still there.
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
  if (!content.error.empty()) answer["error"] = valid_utf8(content.error);
  if (!resources.empty()) answer["resources"] = std::move(resources);
  if (content.taints) answer["taints"] = taints_json(*content.taints);
  return to_text(answer);
}

}  // namespace interlink::capacity
