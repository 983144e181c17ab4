#pragma once

#include "daemon/planner/planner.hpp"

namespace interlink::plan {

/// HTCondor's JobPrio for a pod's priority. A pod never comes before one that Kubernetes ranks higher.
std::int32_t job_priority(std::int64_t pod_priority);

/// Gives the job the pod's priority, or adds a notice if the site's own submit lines replace it.
void plan_priority(planned_pod& planned, const field& pod_spec, const config::job_settings& flavor);

}  // namespace interlink::plan
