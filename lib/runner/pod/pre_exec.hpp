#pragma once

#include "common/io/stream.hpp"
#include "runner/htcondor/job.hpp"

/// A pod with a pre-exec script has two runner processes. The parent starts a shell that runs the script and then
/// becomes the supervisor, which so has the script's variables and maybe the mesh's namespaces.
namespace interlink::runner {

/// In place of an exit code: the job is to go back to the queue. The supervisor sends its parent `requeue_message`.
inline constexpr int back_to_the_queue = -1;
inline constexpr std::string_view requeue_message = "Q";

/// The parent's part. It runs the loop, and returns the supervisor's exit code, or the script's output if it never
/// started one.
result<int> run_behind_pre_exec(const job& self, int streamed, int starter);

/// What the parent passes to the supervisor.
struct handover {
  std::string directory;
  std::string plan_text;
  io::file streamed;
  io::stream starter;
  io::stream parent;  // a byte asks the supervisor to stop the pod; the end of the stream, to kill it
};

/// The supervisor's part: takes what the parent passed through the shell.
task<handover> take_over();

}  // namespace interlink::runner
