#pragma once

#include <span>

#include "base/result.hpp"
#include "plan/job.hpp"
#include "plan/plan.hpp"

/// The text that goes to condor_submit, and what comes back.
namespace interlink::condor {

/// The reason given whenever the daemon removes a job. A spooled job removed for any other stays in the queue.
inline constexpr std::string_view our_removal = "interlink-htcondor has finished with this job";

/// The reason that the schedd gives when it removes the jobs of a spooled submit that broke off.
inline constexpr std::string_view staging_removal = "Staging of job files failed";

/// The HoldReasonCode of a spooled job from its submit until a second after its input has arrived.
inline constexpr int spooling_hold = 16;

/// An empty file below the data folder that goes with each spooled job. HTCondor holds a job whose output file is
/// missing, and it may be evicted before the runner has made one.
inline constexpr std::string_view blank_journal = "blank/interlink-journal";
static_assert(blank_journal.ends_with(plan::journal_file));

/// Every name is `kube::is_safe_name`.
struct submission {
  std::string uid;
  std::string name;
  std::string space;
};

struct submit_context {
  std::string instance;
  std::string runner;  // the file to send
  bool remote = false;
};

/// A description that queues one job for each of `pods`. Its paths are relative
/// to the data folder: the plan is in pods/UID, and a streamed journal goes to journals/UID.
std::string describe_jobs(const submit_context& context, const plan::job_request& job,
                          std::span<const submission> pods);
/// The CLUSTER.PROC ids in the output of `condor_submit -terse`, which must number `count`.
result<strings> read_job_ids(std::string_view output, std::size_t count);

/// Whether a tool's complaint says that it never reached the daemon, as opposed to being refused by it.
bool is_outage(std::string_view complaint);
bool keeps_no_history(std::string_view complaint);

}  // namespace interlink::condor
