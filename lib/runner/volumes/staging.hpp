#pragma once

#include "common/io/loop.hpp"
#include "runner/htcondor/job.hpp"

/// The runner's part in moving a pod's data. A file is copied only where its volume is in memory.
namespace interlink::runner {

/// Moves what HTCondor has fetched into the volumes.
result<> move_inputs_in(const job& self);
/// Puts each output into the outbox. No process of the pod's may be left, since one could swap a link meanwhile.
result<> fill_outbox(const job& self);
void empty_outbox(const job& self);

/// HTCondor gives an upload one try, and then throws the job's directory away. So the runner first runs the machine's
/// own plugin for it, again and again while the server is busy. A file that arrives leaves the outbox; any other is
/// left for HTCondor, which has the last word. Returns whether all have arrived.
task<bool> upload_outbox(const job* self);

}  // namespace interlink::runner
