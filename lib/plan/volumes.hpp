#pragma once

#include "plan/plan.hpp"
#include "settings/settings.hpp"

namespace interlink::plan {

/// The volumes that the pod mounts, filled from the ConfigMaps and Secrets in the request. Throws `refusal`.
std::vector<volume> plan_volumes(const field& request, const kube::pod& pod, const config::settings& site);

}  // namespace interlink::plan
