#pragma once

#include "runner/pod/container_run.hpp"

/// A user's way into a running container.
namespace interlink::runner {

/// Runs the command, which is killed with all that it has started if `peer` closes.
task<link::outcome> run_exec(std::shared_ptr<container_run> run, link::request asked, link::stream_ptr peer);
/// Joins the main process's own input and output.
task<link::outcome> run_attach(std::shared_ptr<container_run> run, link::request asked, link::stream_ptr peer);

}  // namespace interlink::runner
