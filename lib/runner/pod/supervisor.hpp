#pragma once

#include "runner/htcondor/chirp.hpp"
#include "runner/htcondor/job.hpp"
#include "runner/htcondor/journal_writer.hpp"

namespace interlink::runner {

/// Runs the pod to its end, carrying out what the pod's state machine decides. Returns the job's exit code, or
/// `back_to_the_queue`. `starter` and `guardian` may be closed streams.
task<int> supervise(const job* self, io::file streamed, io::stream starter, io::stream guardian);

}  // namespace interlink::runner
