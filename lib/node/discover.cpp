#include "node/discover.hpp"

#include <algorithm>
#include <set>

#include "os/files.hpp"
#include "plan/hardware.hpp"

namespace interlink::node {
namespace {

std::string sysfs_value(const std::string& path) { return lowercase(trim(os::read_file(path, 4096).value_or(""))); }

std::string sysfs_hex(const std::string& path) {
  const auto text = sysfs_value(path);
  return text.starts_with("0x") && to_number(text.substr(2), 16) ? text.substr(2) : "";
}

std::string comma_list(const std::set<std::string>& items) { return join(strings(items.begin(), items.end()), ","); }

std::string discover_gpus(const std::string& folder) {
  strings ids;
  for (const auto& address : os::list_folder(folder)) {
    const auto device = cat(folder, "/", address);
    const auto kind = sysfs_hex(device + "/class");
    const auto vendor = sysfs_hex(device + "/vendor");
    const auto* const known = std::ranges::find(plan::gpu_vendors, vendor, &plan::gpu_vendor::pci_id);
    if (known == plan::gpu_vendors.end()) continue;
    // Class 03 is display controllers. AMD's newer cards call themselves processing accelerators, class 12.
    if (!kind.starts_with("03") && (!kind.starts_with("12") || known->name != "amd")) continue;
    if (const auto id = sysfs_hex(device + "/device"); !id.empty()) ids.push_back(cat(vendor, ":", id));
  }
  return join(ids, ",");
}

void discover_storage(const std::string& folder, std::set<std::string>& classes) {
  for (const auto& name : os::list_folder(folder)) {
    const auto disk = cat(folder, "/", name);
    // Loop, RAM and mapped devices have no hardware behind them.
    if (!os::exists(disk + "/device") || sysfs_value(disk + "/removable") == "1") continue;
    if (sysfs_value(disk + "/size") == "0") continue;
    const auto rotational = sysfs_value(disk + "/queue/rotational");
    if (name.starts_with("nvme")) {
      classes.insert("nvme");
    } else if (!rotational.empty()) {
      classes.insert(rotational == "0" ? "ssd" : "hdd");
    }
  }
}

/// mlx5_0 is of the family mlx5, and bnxt_re0 of bnxt_re.
std::string hca_family(std::string_view device) {
  auto family = device.substr(0, device.find_last_not_of("0123456789") + 1);
  if (family.ends_with('_')) family.remove_suffix(1);
  return std::string(family.empty() ? device : family);
}

std::string fabric_of(const std::string& device) {
  const auto layer = sysfs_value(device + "/ports/1/link_layer");
  if (layer == "ethernet") return "roce";
  return layer == "infiniband" ? layer : "";
}

}  // namespace

result<std::string> discover(const std::string& sysfs, const strings& storage_classes) {
  if (!os::is_folder(sysfs)) return fail(cat(sysfs, " is not a folder"), fault::not_found);
  std::set<std::string> classes;
  for (const auto& name : storage_classes) {
    if (!is_word(name, "-_.")) return fail(cat(quote(name), " is not the name of a storage class"), fault::malformed);
    classes.insert(name);
  }
  discover_storage(sysfs + "/block", classes);

  const auto adapters = sysfs + "/class/infiniband";
  auto devices = os::list_folder(adapters);
  std::erase_if(devices, [](const std::string& name) { return !is_word(name, "-_."); });
  std::set<std::string> families;
  for (const auto& name : devices) families.insert(hca_family(name));

  const auto line = [](std::string_view name, const std::string& value) { return cat(name, " = \"", value, "\"\n"); };
  return cat(line(plan::gpu_devices_attribute, discover_gpus(sysfs + "/bus/pci/devices")),
             line(plan::storage_classes_attribute, comma_list(classes)),
             line(plan::hca_families_attribute, comma_list(families)),
             line(plan::fabric_attribute, devices.empty() ? "" : fabric_of(cat(adapters, "/", devices.front()))));
}

}  // namespace interlink::node
