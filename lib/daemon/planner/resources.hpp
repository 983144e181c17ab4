#pragma once

#include "common/plan/plan.hpp"
#include "daemon/planner/job.hpp"
#include "daemon/planner/pod_spec.hpp"

namespace interlink::plan {

/// The most that the pod needs at any one time, by Kubernetes' rule. A container's CPU is its request, else its
/// limit; anything else is its limit, else its request, because a job may be stopped for exceeding it.
k8s::resource_list effective_resources(const k8s::pod& pod);
/// Rounds the totals up to HTCondor's units, and fills in the defaults.
resources job_resources(const k8s::resource_list& totals, std::int64_t gpus, const config::job_settings& flavor);
/// The disk for the pod's images, writable layers and emptyDirs. 0 leaves it to HTCondor.
std::int64_t job_disk_kib(const k8s::resource_list& totals, const pod_plan& plan, const config::job_settings& flavor);

}  // namespace interlink::plan
