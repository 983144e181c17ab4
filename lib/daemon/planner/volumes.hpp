#pragma once

#include "common/plan/plan.hpp"
#include "daemon/config/settings.hpp"

namespace interlink::plan {

/// The volumes that the pod mounts, filled from the ConfigMaps and Secrets in the request. Throws `validation_error`.
std::vector<volume> plan_volumes(const field& request, const k8s::pod& pod, const config::settings& config);
/// Whether a runner of version 1 would mount it wrongly.
bool needs_version_2(const volume& planned);
/// Whether it is a ConfigMap, Secret, projected or downward API volume.
bool is_projection(const field& volume);
/// The files of one such volume. Throws `validation_error`.
std::vector<file> project_files(const field& request, const field& volume);

}  // namespace interlink::plan
