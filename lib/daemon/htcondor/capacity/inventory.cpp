#include "daemon/htcondor/capacity/inventory.hpp"

namespace interlink::capacity {
namespace {

/// A little more than the JSON of a machine with every kind of hardware.
constexpr std::size_t usual_machine_bytes = 512;

/// The names come from ads, where they may have been cut inside a character.
template <class Names>
json::array names_json(const Names& names) {
  json::array list;
  for (const auto& name : names) list.emplace_back(valid_utf8(name));
  return list;
}

json::object total_and_free(std::int64_t total, std::int64_t free) { return {{"total", total}, {"free", free}}; }

/// Without `detailed`, nothing is known of GPUs or of what is free.
void add_resources(json::object& item, const plan::resources& total, const plan::resources& free, bool detailed) {
  const auto add = [&](std::string_view name, std::int64_t installed, std::int64_t left) {
    auto& amounts = item[name].emplace_object();
    amounts["total"] = installed;
    if (detailed) amounts["free"] = left;
  };
  add("cpu", total.cpus, free.cpus);
  add("memoryMiB", total.memory_mib, free.memory_mib);
  add("diskMiB", total.disk_kib / 1024, free.disk_kib / 1024);
  if (detailed) add("gpu", total.gpus, free.gpus);
}

json::array gpu_models_json(const std::vector<config::gpu_model>& models) {
  json::array list;
  for (const auto& each : models) {
    json::object item{{"vendor", each.vendor}};
    if (!each.model.empty()) item["model"] = each.model;
    if (!each.interface.empty()) item["interface"] = each.interface;
    if (each.memory_mib > 0) item["memoryMiB"] = each.memory_mib;
    list.emplace_back(std::move(item));
  }
  return list;
}

json::object interconnect_json(const execute_node& host) {
  json::object adapters;
  for (const auto& each : host.adapters) adapters[each.resource] = total_and_free(each.total, each.free);

  json::object interconnect;
  interconnect["fabric"] = host.hardware->fabric;
  interconnect["families"] = names_json(host.hardware->hca_families);
  interconnect["resources"] = std::move(adapters);
  return interconnect;
}

json::value machine_json(const std::string& name, const execute_node& host, bool detailed) {
  json::object item;
  item["name"] = valid_utf8(name);
  add_resources(item, host.total, host.free, detailed);
  if (detailed) {
    item["gpuModels"] = gpu_models_json(host.hardware->gpus);
    item["storageClasses"] = names_json(host.hardware->storage_classes);
    item["interconnect"] = interconnect_json(host);
  }
  return item;
}

json::value cluster_json(const snapshot& pool, const std::set<std::string>& storage_classes) {
  json::object accelerators;
  for (const auto& [resource, total] : pool.total.devices) {
    accelerators[resource] = total_and_free(total, pool.free.count_of(resource));
  }

  json::object cluster;
  cluster["nodes"] = pool.machines.size();
  add_resources(cluster, pool.total.amounts, pool.free.amounts, pool.detailed);
  cluster["accelerators"] = std::move(accelerators);
  cluster["storageClasses"] = names_json(storage_classes);
  return cluster;
}

}  // namespace

// Boost.JSON serialises each machine, and only the outermost brackets are written here. One value for the whole pool
// would have to be held beside its text, and be serialised and freed in one turn of the loop.
inventory_writer::inventory_writer(const snapshot& pool)
    : pool_(&pool), next_(pool.machines.begin()), text_(R"({"nodes":[)") {
  // Growing by copying would be the one long step.
  text_.reserve(usual_machine_bytes * (pool.machines.size() + 1));
}

bool inventory_writer::advance(std::size_t machines) {
  const auto end = pool_->machines.end();
  for (std::size_t written = 0; written < machines && next_ != end; ++written) {
    const auto& [name, host] = *next_;
    if (next_ != pool_->machines.begin()) text_ += ',';
    text_ += to_text(machine_json(name, host, pool_->detailed));
    storage_classes_.insert(host.hardware->storage_classes.begin(), host.hardware->storage_classes.end());
    ++next_;
  }
  return next_ != end;
}

std::string inventory_writer::finish(std::string_view error_message) {
  text_ += R"(],"cluster":)";
  text_ += to_text(cluster_json(*pool_, storage_classes_));
  if (!error_message.empty()) text_ += R"(,"warning":)" + json_string(error_message);
  text_ += '}';
  return std::move(text_);
}

}  // namespace interlink::capacity
