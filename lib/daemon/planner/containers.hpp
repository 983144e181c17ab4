#pragma once

#include "common/plan/plan.hpp"
#include "daemon/config/settings.hpp"
#include "daemon/planner/pod_spec.hpp"

/// From one container of a pod to the plan's. These throw `validation_error`.
namespace interlink::plan {

/// It reads none of the pod's `containers`.
container plan_container(const k8s::container& source, const k8s::pod& pod, const config::settings& config);
/// Its part that a resize can change.
void plan_limits(container& planned, const k8s::container& source, const k8s::pod& pod);
/// A job runs as an ordinary user with no capabilities, which keeps the rest of a securityContext by itself.
void refuse_protections_without_container(const k8s::container& source, std::string_view mode);
/// Zero if there is none.
k8s::quantity limit_of(const k8s::resource_list& limits, std::string_view resource);

}  // namespace interlink::plan
