#pragma once

#include "common/plan/plan.hpp"
#include "daemon/htcondor/tools/client.hpp"

namespace interlink::cli {

/// The test job of `check --job`, for one access point.
struct check_job {
  const config::settings* config = nullptr;
  config::access_point access_point;
  std::string runner;     // the file to send, unless the execute machines have one
  std::string directory;  // where the tools run
  duration limit{};
  std::function<bool()> interrupted;
  std::optional<plan::link_target> link;  // for the job to call
};

/// What the test job of `check --job` has found.
struct check_findings {
  result<std::string> runtime;  // its version, or what went wrong and what to do
  std::optional<result<std::string>> link;
};

/// Runs a pod as the daemon would, with `directory` as its data directory, and has it try the container runtime and the
/// link. The job is removed either way. It runs the loop itself.
check_findings run_check_job(condor::client& tools, const check_job& job);

}  // namespace interlink::cli
