#pragma once

#include "common/plan/plan.hpp"
#include "daemon/config/settings.hpp"

namespace interlink::plan {

/// The volumes that the pod mounts, filled from the ConfigMaps and Secrets in the request. Throws `refusal`.
std::vector<volume> plan_volumes(const field& request, const kube::pod& pod, const config::settings& site);
/// Whether it is a ConfigMap, Secret, projected or downward API volume.
bool is_projection(const field& volume);
/// The files of one such volume. Throws `refusal`.
std::vector<file> project_files(const field& request, const field& volume);

}  // namespace interlink::plan
