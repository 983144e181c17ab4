#pragma once

#include "daemon/planner/planner.hpp"

namespace interlink::plan {

/// The job attribute that keeps a gang's job from being matched before that time, in seconds since 1970.
inline constexpr std::string_view not_before_attribute = "InterlinkNotBefore";

/// Makes the pod one of a gang, if its annotations or Kueue's say so. Throws `validation_error`.
void plan_gang(planned_pod& planned, const field& metadata, const config::job_settings& flavor,
               const config::settings& config);

/// What a gang's jobs add to their requirements.
std::string gang_requirement();

}  // namespace interlink::plan
