#pragma once

#include "daemon/planner/planner.hpp"

namespace interlink::plan {

/// Reads the annotations stage-in.VOLUME and stage-out.VOLUME into the plan and the job, together with the flavor's own
/// input files. Returns the submit commands for their credentials. The volumes must have been planned.
/// Throws `validation_error`.
strings plan_staging(planned_pod& planned, const config::job_settings& flavor, const config::settings& config);

}  // namespace interlink::plan
