#pragma once

#include "daemon/planner/inputs.hpp"

/// Does the work of interLink's Virtual Kubelet, for the command `run` and for the daemon as a node.
/// These throw `validation_error`.
namespace interlink::k8s {

/// The body of /create. Variables are resolved, and only the objects that volumes use are handed over.
json::value resolve_pod(const field& pod, const pod_inputs& provided);
/// One of its containers, with the variables resolved.
json::value resolve_container(const field& pod, const field& container, const pod_inputs& provided);
/// A body with the pod as it is, and only what this one of its volumes needs.
json::value resolve_volume(const field& pod, const field& volume, const pod_inputs& provided);

}  // namespace interlink::k8s
