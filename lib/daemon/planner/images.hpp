#pragma once

#include "common/plan/plan.hpp"
#include "daemon/config/settings.hpp"
#include "daemon/planner/pod_spec.hpp"

namespace interlink::plan {

bool is_host_image(std::string_view image);
/// The `image` and the `roots` that a name in the field `where` stands for at this site. Throws `validation_error`.
image_source plan_image(std::string name, const std::string& where, const k8s::identity& id,
                        const config::settings& config);

}  // namespace interlink::plan
