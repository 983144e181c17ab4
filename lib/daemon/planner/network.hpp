#pragma once

#include "daemon/planner/planner.hpp"

namespace interlink::plan {

/// Chooses the pod's network, and plans its names, ports, resolver and sysctls. The plan must have its containers, its
/// pre-exec script and `interconnect`. A pod of the cluster's network gets its address later.
/// Throws `validation_error`.
void plan_network(planned_pod& planned, const field& spec, const config::settings& config, pod_origin origin);
/// Its part that gives the host names.
void plan_names(pod_plan& plan, const k8s::pod& pod, const field& spec, const config::settings& config,
                pod_origin origin);

}  // namespace interlink::plan
