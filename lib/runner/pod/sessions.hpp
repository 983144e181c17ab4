#pragma once

#include "runner/pod/container_run.hpp"

/// `kubectl exec` and `kubectl attach`. A session's copies run in `tasks`, and end with `peer`.
namespace interlink::runner {

/// Runs the command, which is killed with all that it has started if `peer` closes.
task<link::outcome> run_exec(io::task_group* tasks, std::shared_ptr<container_run> run, link::request request,
                             link::stream_ptr peer);
/// Joins the main process's own input and output.
task<link::outcome> run_attach(io::task_group* tasks, std::shared_ptr<container_run> run, link::request request,
                               link::stream_ptr peer);

}  // namespace interlink::runner
