#pragma once

#include "daemon/planner/job.hpp"

/// One job's submit commands, and which of them can differ between the jobs of a cluster.
namespace interlink::schedd {

/// The reason given whenever the daemon removes a job. A spooled job removed for any other stays in the queue.
inline constexpr std::string_view our_removal = "interlink-htcondor has finished with this job";

/// One line of a submit description.
struct submit_command {
  std::string key;
  std::string value;
  bool may_vary = false;
};

/// In order: a later one replaces an earlier one with its key. Paths are relative to the pod's directory.
std::vector<submit_command> commands_for(const plan::job_request& job, bool spooled);

/// Jobs with the same shape can share a submit. They have the same commands, and differ only in the values of those
/// that may vary. A job cannot go without a command that another has: it would inherit that from the cluster's ad, and
/// to set it to undefined would override the site's own default.
shared_text shape_of(const plan::job_request& job, bool spooled);

}  // namespace interlink::schedd
