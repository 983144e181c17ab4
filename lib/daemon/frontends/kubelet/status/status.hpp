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

/// What the pod's object should have. The times of `current` are kept, so an unchanged pod gives exactly `current`.
/// `instance` is empty until the pod is taken.
published_status status_to_publish(const bound_pod& pod, const published_status& current,
                                   const pods::pod_status& status, std::string_view instance, timestamp now);

}  // namespace interlink::kubelet
