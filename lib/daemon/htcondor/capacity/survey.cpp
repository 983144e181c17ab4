#include "daemon/htcondor/capacity/survey.hpp"

#include <re2/re2.h>

#include <algorithm>

#include "daemon/planner/hardware.hpp"

namespace interlink::capacity {
namespace {

constexpr std::size_t max_machines = 500'000;
constexpr std::size_t max_machine_name = 255;
constexpr std::size_t max_adapter_kinds = 32;
constexpr std::size_t max_list_items = 64;
constexpr std::size_t max_list_bytes = 4096;
/// Far above any real slot, and low enough that the sums over the largest pool cannot overflow.
constexpr std::int64_t max_slot_amount = std::int64_t{1} << 38;

std::int64_t slot_amount(std::optional<std::int64_t> value) {
  return std::clamp<std::int64_t>(value.value_or(0), 0, max_slot_amount);
}

/// The distinct items of a comma-separated attribute.
strings read_list(const condor::ad& slot, std::string_view attribute) {
  const auto text = slot.text(attribute).substr(0, max_list_bytes);
  strings items;
  for (auto& item : split(text, ", ")) {
    if (items.size() == max_list_items) break;
    if (!std::ranges::contains(items, item)) items.push_back(std::move(item));
  }
  return items;
}

const plan::gpu_vendor& slot_vendor(const condor::ad& slot) {
  return plan::vendor_of_machine(slot.text(plan::gpu_devices_attribute), slot.text(plan::gpu_name_attribute));
}

/// The registry describes the devices that it knows, and HTCondor's own properties fill in the rest.
std::vector<config::gpu_model> read_gpus(const condor::ad& slot, const config::gpu_models& registry) {
  const auto& vendor = slot_vendor(slot);
  const config::gpu_model advertised{.vendor = std::string(vendor.name),
                                     .model = one_line(slot.text(plan::gpu_name_attribute), 128),
                                     .memory_mib = slot_amount(slot.number("GPUs_GlobalMemoryMb"))};
  std::vector<config::gpu_model> models;
  for (const auto& pci_id : read_list(slot, plan::gpu_devices_attribute)) {
    if (!pci_id.starts_with(vendor.pci_id)) continue;
    auto model = advertised;
    if (const auto known = registry.find(lowercase(pci_id)); known != registry.end()) model = known->second;
    if (model.model.empty()) model.model = pci_id;
    if (model.memory_mib == 0) model.memory_mib = advertised.memory_mib;
    if (!std::ranges::contains(models, model)) models.push_back(std::move(model));
  }
  if (models.empty()) models.push_back(advertised);
  return models;
}

/// Dynamic and backfill slots are made of resources that another slot has counted already.
bool borrows_resources(const condor::ad& slot) { return slot.flag("DynamicSlot") || slot.flag("BackfillSlot"); }

bool is_unclaimed(const condor::ad& slot) { return slot.text("State") == "Unclaimed"; }

bool accepts_jobs(const condor::ad& slot) {
  return is_unclaimed(slot) && !slot.flag("Draining") && !slot.flag("Offline");
}

execute_node::adapter& adapter_of(execute_node& host, const std::string& resource) {
  const auto known = std::ranges::find(host.adapters, resource, &execute_node::adapter::resource);
  if (known != host.adapters.end()) return *known;
  host.adapters.push_back({.resource = resource});
  return host.adapters.back();
}

}  // namespace

survey::survey(config::inventory_settings rules, strings adapters, own_claims ours)
    : rules_(std::move(rules)), adapters_(std::move(adapters)), ours_(std::move(ours)) {
  // The patterns may have been reloaded since these adapters were seen.
  std::erase_if(adapters_,
                [&](const std::string& name) { return !plan::is_interconnect(name, rules_.interconnect_patterns); });
  for (const auto& expression : rules_.excluded_nodes) {
    excluded_machines_.push_back(std::make_unique<RE2>(expression, RE2::Quiet));
  }
  for (const auto& rule : rules_.excluded_storage) {
    storage_filters_.push_back(std::make_unique<RE2>(rule.node_filter, RE2::Quiet));
  }
}

survey::~survey() = default;

strings survey::attributes() const {
  auto names = split(
      "Machine State DynamicSlot BackfillSlot Draining Offline GlobalJobId Cpus Memory Disk GPUs TotalSlotCpus "
      "TotalSlotMemory TotalSlotDisk TotalSlotGPUs GPUs_GlobalMemoryMb Activity RemoteScheddName RemoteOwner",
      " ");
  for (const auto name : {plan::gpu_name_attribute, plan::gpu_devices_attribute, plan::storage_classes_attribute,
                          plan::fabric_attribute, plan::hca_families_attribute}) {
    names.emplace_back(name);
  }
  if (!rules_.interconnect_patterns.empty()) names.emplace_back("MachineResources");
  for (const auto& name : adapters_) {
    names.push_back(name);
    names.push_back("TotalSlot" + name);
  }
  return names;
}

void survey::add(const condor::ad& slot) {
  // Even on an excluded machine, since Kubernetes subtracts that pod's requests all the same.
  if (runs_our_job(slot)) {
    found_.held.add(read_resources(slot, measure::current));
  } else if (is_kept_for_us(slot)) {
    const auto kept = read_resources(slot, measure::current);
    found_.kept.add(kept);
    found_.largest_free.add(kept.amounts);
  }
  if (borrows_resources(slot)) return;

  const auto machine_name = slot.text("Machine");
  auto* const host = admit_slot(machine_name);
  if (host == nullptr) return;
  record_adapters(slot.text("MachineResources"));

  const auto total = read_resources(slot, measure::installed);
  slot_resources free;
  if (accepts_jobs(slot)) free = read_resources(slot, measure::current);
  add_resources(*host, total, free);

  // Any slot describes its machine, but only one that has GPUs describes those.
  const bool has_gpus = total.amounts.gpus > 0;
  const bool is_first_slot = host->hardware == nullptr;
  const bool is_first_with_gpus = has_gpus && !is_first_slot && host->hardware->gpus.empty();
  if (is_first_slot || is_first_with_gpus) {
    const auto kind = found_.hardware_kinds.insert(read_hardware(slot, machine_name, has_gpus)).first;
    host->hardware = &*kind;
  }
}

strings survey::size_attributes() {
  return split("DynamicSlot Cpus Memory Disk GPUs TotalSlotCpus TotalSlotMemory TotalSlotDisk TotalSlotGPUs", " ");
}

plan::resources survey::installed_size(const condor::ad& slot) {
  const auto amount = [&slot](std::string_view name) {
    const auto whole = slot.number(cat("TotalSlot", name));
    return slot_amount(whole ? whole : slot.number(name));
  };
  return {amount("Cpus"), amount("Memory"), amount("Disk"), amount("GPUs")};
}

strings survey::columns() {
  return {"Machine", "DynamicSlot=?=true||BackfillSlot=?=true", "int(TotalSlotCpus?:Cpus)",
          "int(TotalSlotMemory?:Memory)", "int(TotalSlotDisk?:Disk)"};
}

bool survey::add_line(std::string_view line) {
  found_.detailed = false;
  const auto words = split(line, " \r");
  if (words.empty()) return true;
  if (words.size() != 5) return false;

  const auto& machine_name = words[0];
  const auto& borrows = words[1];
  if (borrows == "true") return true;
  if (borrows != "false") return false;
  auto* const host = admit_slot(machine_name);
  if (host == nullptr) return true;

  const slot_resources total{.amounts = {.cpus = slot_amount(to_number(words[2])),
                                         .memory_mib = slot_amount(to_number(words[3])),
                                         .disk_kib = slot_amount(to_number(words[4]))}};
  add_resources(*host, total, total);
  const auto unknown_equipment = found_.hardware_kinds.emplace().first;
  host->hardware = &*unknown_equipment;
  return true;
}

execute_node* survey::admit_slot(const std::string& machine_name) {
  ++found_.listed_slots;
  const auto known = found_.machines.find(machine_name);
  if (known != found_.machines.end()) return &known->second;

  const auto names_it = [&](const pattern& each) { return RE2::PartialMatch(machine_name, *each); };
  if (std::ranges::any_of(excluded_machines_, names_it)) {
    ++found_.excluded_slots;
    return nullptr;
  }
  if (machine_name.size() > max_machine_name || found_.machines.size() >= max_machines) return nullptr;
  return &found_.machines[machine_name];
}

bool survey::runs_our_job(const condor::ad& slot) const {
  const auto job = slot.text("GlobalJobId");
  return !job.empty() && !is_unclaimed(slot) && ours_.has_job(job);
}

bool survey::is_kept_for_us(const condor::ad& slot) const {
  const bool is_idle_claim = slot.text("State") == "Claimed" && slot.text("Activity") == "Idle";
  return is_idle_claim && ours_.is_submitter(slot.text("RemoteScheddName"), slot.text("RemoteOwner"));
}

bool survey::hides_storage(const std::string& machine_name, const std::string& storage_class) const {
  for (std::size_t rule = 0; rule < storage_filters_.size(); ++rule) {
    const bool names_class = std::ranges::contains(rules_.excluded_storage[rule].classes, storage_class);
    if (names_class && RE2::PartialMatch(machine_name, *storage_filters_[rule])) return true;
  }
  const bool allows_every_class = rules_.cluster_storage.empty();
  return !allows_every_class && !std::ranges::contains(rules_.cluster_storage, storage_class);
}

machine_hardware survey::read_hardware(const condor::ad& slot, const std::string& machine_name, bool has_gpus) const {
  machine_hardware hardware{.storage_classes = read_list(slot, plan::storage_classes_attribute),
                            .fabric = one_line(slot.text(plan::fabric_attribute), 32),
                            .hca_families = read_list(slot, plan::hca_families_attribute)};
  if (has_gpus) hardware.gpus = read_gpus(slot, rules_.gpus);
  std::erase_if(hardware.storage_classes, [&](const std::string& each) { return hides_storage(machine_name, each); });
  return hardware;
}

slot_resources survey::read_resources(const condor::ad& slot, measure which) const {
  // On a partitionable slot, NAME is what is left and TotalSlotNAME what it began with.
  const auto amount = [&](std::string_view name) {
    if (which == measure::installed) {
      if (const auto whole = slot.number(cat("TotalSlot", name))) return slot_amount(whole);
    }
    return slot_amount(slot.number(name));
  };

  slot_resources found{.amounts = {amount("Cpus"), amount("Memory"), amount("Disk"), amount("GPUs")}};
  if (found.amounts.gpus > 0) found.devices.emplace(slot_vendor(slot).resource, found.amounts.gpus);
  for (const auto& name : adapters_) {
    const auto count = amount(name);
    if (count > 0) found.devices[cat(plan::interconnect_prefix, name)] = count;
  }
  return found;
}

void survey::record_adapters(const std::string& machine_resources) {
  // Most slots repeat the list of the one before.
  if (machine_resources == last_machine_resources_) return;
  last_machine_resources_ = machine_resources;

  for (const auto& name : split(lowercase(machine_resources), ", ")) {
    if (adapters_seen_.size() == max_adapter_kinds) break;
    if (plan::is_interconnect(name, rules_.interconnect_patterns)) adapters_seen_.insert(name);
  }
}

void survey::add_resources(execute_node& host, const slot_resources& total, const slot_resources& free) {
  add_to(host.total, total.amounts);
  add_to(host.free, free.amounts);
  for (const auto& [resource, installed] : total.devices) {
    if (!resource.starts_with(plan::interconnect_prefix)) continue;
    auto& adapter = adapter_of(host, resource);
    adapter.total += installed;
    adapter.free += free.count_of(resource);
  }

  found_.total.add(total);
  found_.free.add(free);
  found_.largest.add(total.amounts);
  found_.largest_free.add(free.amounts);
}

}  // namespace interlink::capacity
