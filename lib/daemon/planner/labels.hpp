#pragma once

#include "daemon/config/settings.hpp"

/// The node's labels for the pool's hardware. A label says that some machine has it, so a pod that selects one is also
/// sent to such a machine.
namespace interlink::plan {

inline constexpr std::string_view gpu_label_prefix = "gpu.htcondor-job.vk.io/";
inline constexpr std::string_view fabric_label_prefix = "fabric.htcondor-job.vk.io/";
inline constexpr std::string_view storage_label_prefix = "storage.htcondor-job.vk.io/";

/// The key for a model or a class. What a key cannot hold becomes '-', and with nothing left it is empty.
std::string hardware_label(std::string_view prefix, std::string_view name);
bool is_hardware_label(std::string_view key);

/// ClassAd expressions for the labels in the pod's nodeSelector and required node affinity. Throws `validation_error`.
strings selected_hardware(const field& pod_spec, const config::gpu_models& registry);

/// Those of `offered` that the pod's nodeSelector and required affinity leave. Throws `validation_error` if that is
/// none.
strings selected_architectures(const field& pod_spec, strings offered);
std::string architecture_requirement(const strings& names);

}  // namespace interlink::plan
