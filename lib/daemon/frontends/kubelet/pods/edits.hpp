#pragma once

#include "common/plan/update.hpp"
#include "daemon/frontends/kubelet/pods/bound_pod.hpp"
#include "daemon/planner/inputs.hpp"

/// Plans a pod's containers one by one, so that one's error is not the others', and an edit can reach a job that has
/// been submitted. No IO. These throw `validation_error`.
namespace interlink::kubelet {

/// Takes the variables out of each container that a kubelet would have wait with CreateContainerConfigError, so that
/// the pod can be planned. Returns the errors by the containers' names, or none if no container could start: such a
/// pod is to wait without a job.
string_map set_aside_config_errors(json::value& pod, const k8s::pod_inputs& inputs, const config::settings& config);

/// What the pod's record is to have.
jobs::amendment plan_amendment(const field& pod, const jobs::record& record, const config::settings& config);

/// Whether any container has an image that the job was not submitted with.
bool has_edited_images(const field& pod, const jobs::record& record);

/// What the runner of the record's present attempt is to get. The record must have the pod's amendment.
plan::pod_update plan_update(json::value pod, const jobs::record& record, const k8s::pod_inputs& inputs,
                             const k8s::registry_logins& logins, const config::settings& config);

}  // namespace interlink::kubelet
