#pragma once

#include <span>

#include "daemon/htcondor/schedd/commands.hpp"
#include "daemon/htcondor/schedd/connection.hpp"

/// The text that goes to condor_submit.
namespace interlink::schedd {

/// Who submits.
struct submitter {
  std::string instance;
  std::string access_point;
  std::string runner;  // the file to send
};

enum class spooling : std::uint8_t {
  none,
  runner_for_each_job,
  // The cluster's jobs share it, if condor_submit is older than 25.8. A newer schedd refuses that, and a routed copy,
  // which is in another cluster, would not find it.
  runner_once,
};

/// A description that queues one job for each of `pods`, which must have the same `shape_of`. Its paths are relative to
/// the data directory: the plan is in pods/UID, and a streamed journal goes to journals/UID.
std::string describe_jobs(const submitter& from, std::span<const submission> pods, spooling how);

}  // namespace interlink::schedd
