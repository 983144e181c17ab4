#pragma once

#include <array>

#include "common/plan/plan.hpp"
#include "daemon/config/settings.hpp"
#include "daemon/planner/pod_spec.hpp"

/// Which machines a pod may run on, and the devices that it takes there.
namespace interlink::plan {

/// What `inventory discover` prints beside `hca_families_attribute`: `infiniband` or `roce`; the PCI ids of each GPU;
/// the storage classes.
inline constexpr std::string_view fabric_attribute = "InterlinkFabric";
inline constexpr std::string_view gpu_devices_attribute = "InterlinkGPUDevices";
inline constexpr std::string_view storage_classes_attribute = "InterlinkStorageClasses";
/// HTCondor's own name for the GPUs of a machine.
inline constexpr std::string_view gpu_name_attribute = "GPUs_DeviceName";

inline constexpr std::string_view fabric_annotation = "htcondor-job.vk.io/fabric";

/// The machine resource NAME is the extended resource rdma/NAME.
inline constexpr std::string_view interconnect_prefix = "rdma/";

/// How a vendor's GPUs are named in Kubernetes, and recognised in a slot's ad.
struct gpu_vendor {
  std::string_view name;
  std::string_view pci_id;
  std::string_view resource;
  std::string_view runtime_flag;
  std::string_view signs;  // lower-case text, with | between, that gives it away in PCI ids or a device's name
};

/// A machine's GPUs count as the first vendor's that it shows signs of, since servers also have on-board graphics.
inline constexpr std::array<gpu_vendor, 3> gpu_vendors{{
    {"nvidia", "10de", "nvidia.com/gpu", "--nv", "10de:|nvidia"},
    {"amd", "1002", "amd.com/gpu", "--rocm", "1002:|amd|radeon|instinct"},
    {"intel", "8086", "intel.com/gpu", "--bind=/dev/dri", "8086:|intel"},
}};

/// Takes the values of `gpu_devices_attribute` and `gpu_name_attribute`. Without a sign, it is NVIDIA.
const gpu_vendor& vendor_of_machine(std::string_view devices, std::string_view device_name);
/// Whether a machine resource is one of Inventory.Interconnect.ResourcePatterns.
bool is_interconnect(std::string_view resource, const strings& patterns);

/// What a pod's devices and node selection add to its job.
struct hardware_request {
  std::int64_t gpus = 0;
  bool interconnect = false;  // the pod takes interconnect devices
  strings requirements;       // ClassAd expressions, all of which must hold
  strings submit_lines;       // such as request_NAME for a machine resource
};

/// `totals` are the pod's effective amounts, by Kubernetes resource name. Throws `validation_error`, naming the field.
hardware_request plan_hardware(const k8s::pod& pod, const k8s::resource_list& totals, const config::settings& config);
/// The runtime's option, such as --nv, for the GPUs that this container asks for; empty if it asks for none.
std::string gpu_flag(const k8s::container& container);

}  // namespace interlink::plan
