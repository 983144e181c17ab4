#pragma once

#include "condor/client.hpp"

namespace interlink::cli {

struct check_job {
  const config::settings* site = nullptr;
  config::access_point access_point;
  std::string runner;  // the file to send, unless the site has one on its machines
  std::string folder;  // where the tools run
  duration limit{};
  std::function<bool()> interrupted;
};

/// Runs a pod as the daemon would, with `folder` as its data folder, and has it try the container runtime. Gives the
/// runtime's version, or what went wrong and what to do. The job is removed either way. `tools` must never go.
task<result<std::string>> run_check_job(condor::client* tools, check_job job);

}  // namespace interlink::cli
