#pragma once

#include "common/util/json.hpp"

/// A DaemonSet's pod is mostly an agent for a machine, and tolerates every taint. As a job it would hold a slot of the
/// pool for ever, so it gets one only if it asks. No IO. These throw `validation_error`.
namespace interlink::kubelet {

inline constexpr std::string_view daemon_set_annotation = "htcondor-job.vk.io/daemon-set";

/// The pod's owner reference to its DaemonSet, unless it has none or has opted in to a job.
std::optional<field> daemon_set_without_opt_in(const field& pod);

/// The merge patch that keeps this DaemonSet's pods off every virtual node of this kind, and on all its other nodes.
json::object patch_to_keep_off(const field& daemon_set);

}  // namespace interlink::kubelet
