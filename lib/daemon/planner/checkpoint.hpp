#pragma once

#include "daemon/planner/planner.hpp"

namespace interlink::plan {

/// Reads the annotation keep-on-eviction into the plan and the job, whose volumes and disk must have been planned.
/// Throws `validation_error`.
void plan_checkpoint(planned_pod& planned, const config::job_settings& flavor);

}  // namespace interlink::plan
