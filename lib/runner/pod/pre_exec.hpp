#pragma once

#include "common/io/stream.hpp"
#include "runner/htcondor/job.hpp"

/// A pod with a prelude has two runner processes. The first, the guardian, starts a shell that runs the prelude and
/// then becomes the second, the supervisor, which so has the prelude's variables and maybe the mesh's namespaces.
namespace interlink::runner {

/// In place of an exit code: the job is to go back to the queue. The supervisor tells the guardian by `requeue_word`.
inline constexpr int back_to_the_queue = -1;
inline constexpr std::string_view requeue_word = "Q";

/// The guardian's part. Returns the supervisor's exit code, or what the prelude said if it never started one.
task<result<int>> run_behind_prelude(const job* self, int streamed, int starter);

struct handover {
  std::string directory;
  std::string plan_text;
  io::file streamed;
  io::stream starter;
  io::stream guardian;  // a byte asks the supervisor to stop the pod; the end of the stream, to kill it
};

/// The supervisor's part: takes what the guardian passed through the shell.
task<handover> take_over();

}  // namespace interlink::runner
