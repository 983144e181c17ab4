#pragma once

#include "daemon/frontends/kubelet/pods/bound_pod.hpp"
#include "daemon/jobs/pods/status.hpp"

/// A pod's status in Kubernetes' terms. No IO.
namespace interlink::kubelet {

/// For a pod that has no record yet.
pods::pod_status waiting_status(const bound_pod& pod, const std::string& reason, const std::string& message);
/// For one that will never have one.
pods::pod_status refused_status(const std::string& reason, const std::string& message);
/// For one whose record has gone. `last` is what that said, if it is known.
pods::pod_status final_status(const bound_pod& pod, const pods::pod_status* last, const std::string& why,
                              timestamp now);

/// What `owned_part` should give. Times that `shown` has are kept, so an unchanged pod gives exactly `shown`.
/// `instance` is empty until the pod is taken.
json::object status_to_show(const bound_pod& pod, const json::object& shown, const pods::pod_status& status,
                            std::string_view instance, timestamp now);

/// The strategic merge patch of pods/status that leads from one to the other, for this pod and no namesake.
json::object status_patch(const std::string& uid, const json::object& shown, const json::object& wanted);

}  // namespace interlink::kubelet
