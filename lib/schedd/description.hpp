#pragma once

#include <span>

#include "schedd/connection.hpp"

/// The text that goes to condor_submit.
namespace interlink::schedd {

/// The reason given whenever the daemon removes a job. A spooled job removed for any other stays in the queue.
inline constexpr std::string_view our_removal = "interlink-htcondor has finished with this job";

/// Who submits.
struct submitter {
  std::string instance;
  std::string access_point;
  std::string runner;  // the file to send
};

/// Whether one description can queue both.
bool can_share_a_submit(const plan::job_request& one, const plan::job_request& other);
/// A description that queues one job for each of `pods`, which can share it. Its paths are relative to the data folder:
/// the plan is in pods/UID, and a streamed journal goes to journals/UID.
std::string describe_jobs(const submitter& from, std::span<const submission> pods, bool spooled);

}  // namespace interlink::schedd
