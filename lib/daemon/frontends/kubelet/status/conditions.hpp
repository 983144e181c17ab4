#pragma once

#include "daemon/frontends/kubelet/pods/bound_pod.hpp"
#include "daemon/jobs/pods/status.hpp"

namespace interlink::kubelet {

/// The reason of a pod that may have run, and of which the daemon has no record.
inline constexpr std::string_view lost_reason = "PodLost";

/// Ends a message about an edit, for a job whose `edit_status` says so.
inline constexpr std::string_view since_it_takes_no_updates =
    ", since the job was submitted without a link, or has an older runner; replace the pod";

/// A pod's conditions, as a kubelet gives them. One whose status is as in `current` keeps its time.
pod_conditions conditions_to_publish(const bound_pod& pod, const pod_conditions& current,
                                     const pods::pod_status& status, pods::pod_phase phase, timestamp now);

}  // namespace interlink::kubelet
