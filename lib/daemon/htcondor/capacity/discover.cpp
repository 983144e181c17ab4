#include "daemon/htcondor/capacity/discover.hpp"

#include <algorithm>
#include <set>

#include "common/io/files.hpp"
#include "daemon/planner/hardware.hpp"

namespace interlink::capacity {
namespace {

/// In lower case; empty if it cannot be read.
std::string sysfs_value(const std::string& path) {
  const auto content = io::read_file(path, 4096).value_or("");
  return lowercase(trim(content));
}

/// The digits of a value such as 0x10de; empty if it is not one.
std::string sysfs_hex(const std::string& path) {
  const auto text = sysfs_value(path);
  if (!text.starts_with("0x")) return {};
  auto digits = text.substr(2);
  if (!to_number(digits, 16)) return {};
  return digits;
}

/// Whether the name can stand in a comma-separated ClassAd string.
bool is_listable(std::string_view name) { return is_word(name, "-_."); }

std::string comma_list(const std::set<std::string>& items) { return join(strings(items.begin(), items.end()), ","); }

bool is_gpu_device(const std::string& vendor_id, const std::string& pci_class) {
  const auto* const vendor = std::ranges::find(plan::gpu_vendors, vendor_id, &plan::gpu_vendor::pci_id);
  if (vendor == plan::gpu_vendors.end()) return false;
  const bool is_display_controller = pci_class.starts_with("03");
  // AMD's newer cards call themselves processing accelerators.
  const bool is_amd_accelerator = pci_class.starts_with("12") && vendor->name == "amd";
  return is_display_controller || is_amd_accelerator;
}

/// VENDOR:DEVICE for each GPU.
strings discover_gpus(const std::string& directory) {
  strings pci_ids;
  for (const auto& address : io::list_directory(directory)) {
    const auto device = cat(directory, "/", address);
    const auto vendor_id = sysfs_hex(device + "/vendor");
    if (!is_gpu_device(vendor_id, sysfs_hex(device + "/class"))) continue;
    const auto device_id = sysfs_hex(device + "/device");
    if (!device_id.empty()) pci_ids.push_back(cat(vendor_id, ":", device_id));
  }
  return pci_ids;
}

bool is_fixed_disk(const std::string& disk) {
  // Loop, RAM and mapped devices have no hardware behind them.
  const bool is_hardware = io::exists(disk + "/device");
  const bool is_removable = sysfs_value(disk + "/removable") == "1";
  const bool has_no_medium = sysfs_value(disk + "/size") == "0";
  return is_hardware && !is_removable && !has_no_medium;
}

std::set<std::string> discover_storage(const std::string& directory) {
  std::set<std::string> classes;
  for (const auto& name : io::list_directory(directory)) {
    const auto disk = cat(directory, "/", name);
    if (!is_fixed_disk(disk)) continue;
    const auto rotational = sysfs_value(disk + "/queue/rotational");
    if (name.starts_with("nvme")) {
      classes.insert("nvme");
    } else if (rotational == "0") {
      classes.insert("ssd");
    } else if (!rotational.empty()) {
      classes.insert("hdd");
    }
  }
  return classes;
}

/// mlx5_0 is of the family mlx5, and bnxt_re0 of bnxt_re.
std::string hca_family(std::string_view device) {
  auto family = device.substr(0, device.find_last_not_of("0123456789") + 1);
  if (family.ends_with('_')) family.remove_suffix(1);
  if (family.empty()) return std::string(device);
  return std::string(family);
}

std::string fabric_of(const std::string& device) {
  const auto link_layer = sysfs_value(device + "/ports/1/link_layer");
  if (link_layer == "ethernet") return "roce";
  if (link_layer == "infiniband") return "infiniband";
  return {};
}

std::string attribute_line(std::string_view name, std::string_view value) { return cat(name, " = \"", value, "\"\n"); }

}  // namespace

result<std::string> discover(const std::string& sysfs, const strings& storage_classes) {
  if (!io::is_directory(sysfs)) return fail(cat(sysfs, " is not a directory"), fault::not_found);
  const auto gpus = discover_gpus(sysfs + "/bus/pci/devices");

  auto classes = discover_storage(sysfs + "/block");
  for (const auto& name : storage_classes) {
    if (!is_listable(name)) return fail(cat(quote(name), " is not the name of a storage class"), fault::malformed);
    classes.insert(name);
  }

  const auto hca_directory = sysfs + "/class/infiniband";
  auto hcas = io::list_directory(hca_directory);
  std::erase_if(hcas, [](const std::string& name) { return !is_listable(name); });
  std::set<std::string> families;
  for (const auto& name : hcas) families.insert(hca_family(name));
  std::string fabric;
  if (!hcas.empty()) fabric = fabric_of(cat(hca_directory, "/", hcas.front()));

  return cat(attribute_line(plan::gpu_devices_attribute, join(gpus, ",")),
             attribute_line(plan::storage_classes_attribute, comma_list(classes)),
             attribute_line(plan::hca_families_attribute, comma_list(families)),
             attribute_line(plan::fabric_attribute, fabric));
}

}  // namespace interlink::capacity
