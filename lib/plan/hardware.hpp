#pragma once

#include "config/settings.hpp"
#include "kube/pod.hpp"

/// Which machines a pod may run on, and the devices that it takes there.
namespace interlink::plan {

/// The machine attribute that lists the InfiniBand device families, joined by commas.
inline constexpr std::string_view hca_families_attribute = "InterlinkHCAFamilies";

struct hardware_request {
  std::int64_t gpus = 0;
  bool interconnect = false;  // the pod takes interconnect devices
  strings requirements;       // ClassAd expressions, all of which must hold
  strings submit_lines;       // such as request_NAME for a machine resource
};

/// `totals` are the pod's effective amounts, by Kubernetes resource name. Throws `refusal`, naming the field.
hardware_request plan_hardware(const kube::pod& pod, const kube::resource_list& totals, const config::settings& site);
/// The runtime's option, such as --nv, for the GPUs that this container asks for; empty if it asks for none.
std::string gpu_flag(const kube::container& container);

}  // namespace interlink::plan
