#pragma once

#include "common/io/stream.hpp"
#include "runner/htcondor/job.hpp"

namespace interlink::runner {

/// The job's exit code when the runner itself has failed.
inline constexpr int runner_failure_code = 125;

/// Runs the loop until the pod has ended. Returns the job's exit code, or `back_to_the_queue`. `streamed` is the
/// job's stdout. `starter` (chirp) and `parent` (see pre_exec.hpp) may be closed streams.
int supervise(job& self, io::file streamed, io::stream starter, io::stream parent);

}  // namespace interlink::runner
