#include "node/survey.hpp"

#include <re2/re2.h>

#include <algorithm>

#include "plan/hardware.hpp"

namespace interlink::node {
namespace {

constexpr std::size_t max_machines = 500'000;
constexpr std::size_t max_adapter_kinds = 32;
constexpr std::size_t max_slot_sizes = 256;
constexpr std::size_t max_listed = 64;
/// Far above any real slot, and low enough that the sums over the largest pool cannot overflow.
constexpr std::int64_t max_slot_amount = std::int64_t{1} << 38;

void add_to(plan::resources& sum, const plan::resources& more) {
  sum = {sum.cpus + more.cpus, sum.memory_mib + more.memory_mib, sum.disk_kib + more.disk_kib, sum.gpus + more.gpus};
}

plan::resources upper_bound_of(const plan::resources& left, const plan::resources& right) {
  return {std::max(left.cpus, right.cpus), std::max(left.memory_mib, right.memory_mib),
          std::max(left.disk_kib, right.disk_kib), std::max(left.gpus, right.gpus)};
}

bool covers(const plan::resources& slot, const plan::resources& needs) { return upper_bound_of(slot, needs) == slot; }

std::int64_t slot_amount(std::optional<std::int64_t> value) {
  return std::clamp<std::int64_t>(value.value_or(0), 0, max_slot_amount);
}

bool has(const strings& list, const std::string& item) { return std::ranges::find(list, item) != list.end(); }

/// The distinct items of a comma-separated attribute.
strings listed(const condor::ad& slot, std::string_view attribute) {
  strings items;
  for (auto& item : split(slot.text(attribute).substr(0, 4096), ", ")) {
    if (items.size() < max_listed && !has(items, item)) items.push_back(std::move(item));
  }
  return items;
}

const plan::gpu_vendor& slot_vendor(const condor::ad& slot) {
  return plan::vendor_of_machine(slot.text(plan::gpu_devices_attribute), slot.text(plan::gpu_name_attribute));
}

std::vector<config::gpu_model> read_gpus(const condor::ad& slot, const config::gpu_models& registry) {
  const auto& vendor = slot_vendor(slot);
  const config::gpu_model reported{.vendor = std::string(vendor.name),
                                   .model = one_line(slot.text(plan::gpu_name_attribute), 128),
                                   .memory_mib = slot_amount(slot.number("GPUs_GlobalMemoryMb"))};
  std::vector<config::gpu_model> models;
  for (const auto& id : listed(slot, plan::gpu_devices_attribute)) {
    if (!id.starts_with(vendor.pci_id)) continue;
    const auto known = registry.find(lowercase(id));
    auto model = known != registry.end() ? known->second : reported;
    if (model.model.empty()) model.model = id;
    if (model.memory_mib == 0) model.memory_mib = reported.memory_mib;
    if (std::ranges::find(models, model) == models.end()) models.push_back(std::move(model));
  }
  if (models.empty()) models.push_back(reported);
  return models;
}

}  // namespace

void supply::add(const supply& more) {
  add_to(amounts, more.amounts);
  for (const auto& [resource, count] : more.devices) devices[resource] += count;
}

void largest_slots::add(const plan::resources& slot) {
  if (fit(slot)) return;
  std::erase_if(sizes_, [&](const plan::resources& other) { return covers(slot, other); });
  if (sizes_.size() < max_slot_sizes) sizes_.emplace_back();
  sizes_.back() = upper_bound_of(sizes_.back(), slot);
}

bool largest_slots::fit(const plan::resources& needs) const {
  return std::ranges::any_of(sizes_, [&](const plan::resources& slot) { return covers(slot, needs); });
}

plan::resources largest_slots::peak() const {
  plan::resources most;
  for (const auto& slot : sizes_) most = upper_bound_of(most, slot);
  return most;
}

survey::survey(config::inventory_settings rules, strings adapters, std::function<bool(std::string_view)> is_our_job)
    : rules_(std::move(rules)), adapters_(std::move(adapters)), is_our_job_(std::move(is_our_job)) {
  std::erase_if(adapters_,
                [&](const auto& name) { return !plan::is_interconnect(name, rules_.interconnect_patterns); });
  for (const auto& text : rules_.excluded_nodes) excluded_.push_back(std::make_unique<RE2>(text, RE2::Quiet));
  for (const auto& rule : rules_.excluded_storage) {
    storage_filters_.push_back(std::make_unique<RE2>(rule.node_filter, RE2::Quiet));
  }
}

survey::~survey() = default;

strings survey::attributes() const {
  auto names = split(
      "Machine State DynamicSlot BackfillSlot Draining Offline GlobalJobId Cpus Memory Disk GPUs TotalSlotCpus "
      "TotalSlotMemory TotalSlotDisk TotalSlotGPUs GPUs_GlobalMemoryMb",
      " ");
  for (const auto name : {plan::gpu_name_attribute, plan::gpu_devices_attribute, plan::storage_classes_attribute,
                          plan::fabric_attribute, plan::hca_families_attribute}) {
    names.emplace_back(name);
  }
  if (!rules_.interconnect_patterns.empty()) names.emplace_back("MachineResources");
  for (const auto& name : adapters_) names.insert(names.end(), {name, "TotalSlot" + name});
  return names;
}

machine* survey::find_machine(const std::string& name) {
  if (const auto known = found_.machines.find(name); known != found_.machines.end()) return &known->second;
  if (std::ranges::any_of(excluded_, [&](const pattern& each) { return RE2::PartialMatch(name, *each); })) {
    ++found_.excluded_slots;
    return nullptr;
  }
  return name.size() <= 255 && found_.machines.size() < max_machines ? &found_.machines[name] : nullptr;
}

equipment survey::read_equipment(const condor::ad& slot, const std::string& name, bool has_gpus) const {
  equipment fitted{.storage_classes = listed(slot, plan::storage_classes_attribute),
                   .fabric = one_line(slot.text(plan::fabric_attribute), 32),
                   .hca_families = listed(slot, plan::hca_families_attribute)};
  if (has_gpus) fitted.gpus = read_gpus(slot, rules_.gpus);
  std::erase_if(fitted.storage_classes, [&](const std::string& storage) {
    for (std::size_t rule = 0; rule < storage_filters_.size(); ++rule) {
      if (has(rules_.excluded_storage[rule].classes, storage) && RE2::PartialMatch(name, *storage_filters_[rule])) {
        return true;
      }
    }
    return !rules_.cluster_storage.empty() && !has(rules_.cluster_storage, storage);
  });
  return fitted;
}

// On a partitionable slot, NAME is what is left and TotalSlotNAME what it began with.
supply survey::read_supply(const condor::ad& slot, bool installed) const {
  const auto amount = [&](std::string_view name) {
    const auto whole = installed ? slot.number(cat("TotalSlot", name)) : std::nullopt;
    return slot_amount(whole ? whole : slot.number(name));
  };
  supply found{.amounts = {amount("Cpus"), amount("Memory"), amount("Disk"), amount("GPUs")}};
  if (found.amounts.gpus > 0) found.devices.emplace(slot_vendor(slot).resource, found.amounts.gpus);
  for (const auto& name : adapters_) {
    if (const auto count = amount(name); count > 0) found.devices[cat(plan::interconnect_prefix, name)] = count;
  }
  return found;
}

void survey::note_adapters(const std::string& resources) {
  if (resources == last_resources_) return;
  last_resources_ = resources;
  for (const auto& name : split(lowercase(resources), ", ")) {
    if (adapters_seen_.size() < max_adapter_kinds && plan::is_interconnect(name, rules_.interconnect_patterns)) {
      adapters_seen_.insert(name);
    }
  }
}

void survey::count(machine& host, const supply& total, const supply& free) {
  add_to(host.total, total.amounts);
  add_to(host.free, free.amounts);
  for (const auto& [resource, installed] : total.devices) {
    if (!resource.starts_with(plan::interconnect_prefix)) continue;
    auto adapter = std::ranges::find(host.adapters, resource, &machine::adapter::resource);
    if (adapter == host.adapters.end()) adapter = host.adapters.insert(adapter, {.resource = resource});
    adapter->total += installed;
    if (const auto left = free.devices.find(resource); left != free.devices.end()) adapter->free += left->second;
  }
  found_.total.add(total);
  found_.free.add(free);
  found_.largest.add(total.amounts);
  found_.largest_free.add(free.amounts);
}

void survey::add(const condor::ad& slot) {
  const auto state = slot.text("State");
  if (const auto job = slot.text("GlobalJobId"); !job.empty() && state != "Unclaimed" && is_our_job_(job)) {
    found_.held.add(read_supply(slot, false));
  }
  // Both kinds are made of resources that another slot has counted already.
  if (slot.flag("DynamicSlot") || slot.flag("BackfillSlot")) return;
  const auto name = slot.text("Machine");
  auto* const host = find_machine(name);
  if (host == nullptr) return;

  note_adapters(slot.text("MachineResources"));
  const auto total = read_supply(slot, true);
  const bool has_gpus = total.amounts.gpus > 0;
  if (host->fitted == nullptr || (has_gpus && host->fitted->gpus.empty())) {
    host->fitted = &*found_.equipment_kinds.insert(read_equipment(slot, name, has_gpus)).first;
  }
  const bool open = state == "Unclaimed" && !slot.flag("Draining") && !slot.flag("Offline");
  count(*host, total, open ? read_supply(slot, false) : supply());
}

strings survey::columns() {
  return {"Machine", "DynamicSlot=?=true||BackfillSlot=?=true", "int(TotalSlotCpus?:Cpus)",
          "int(TotalSlotMemory?:Memory)", "int(TotalSlotDisk?:Disk)"};
}

bool survey::add_line(std::string_view line) {
  found_.detailed = false;
  const auto words = split(line, " \r");
  if (words.size() != 5 || (words[1] != "true" && words[1] != "false")) return words.empty();
  auto* const host = words[1] == "false" ? find_machine(words[0]) : nullptr;
  if (host == nullptr) return true;
  const auto amount = [&](std::size_t column) { return slot_amount(to_number(words[column])); };
  const supply total{.amounts = {amount(2), amount(3), amount(4)}};
  host->fitted = &*found_.equipment_kinds.emplace().first;
  count(*host, total, total);
  return true;
}

}  // namespace interlink::node
