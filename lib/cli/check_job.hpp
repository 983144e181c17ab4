#pragma once

#include "condor/client.hpp"

namespace interlink::cli {

struct check_job {
  const config::settings* site = nullptr;
  std::string runner;  // the file to send, unless the site has one on its machines
  std::string folder;  // where the tools run
  duration limit{};
  std::function<bool()> interrupted;
};

/// Has the runner look for the container runtime on an execute machine, in a job that is placed as a pod's would be.
/// Gives the runtime's version, or what went wrong and what to do. The job is removed either way.
task<result<std::string>> run_check_job(condor::client* tools, check_job job);

}  // namespace interlink::cli
