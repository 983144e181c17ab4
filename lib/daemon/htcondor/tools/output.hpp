#pragma once

#include "common/util/result.hpp"
#include "common/util/text.hpp"

/// What HTCondor's tools print, apart from ads.
namespace interlink::condor {

/// The CLUSTER.PROC ids in the output of `condor_submit -terse`, which must number `count`.
result<strings> read_job_ids(std::string_view output, std::size_t count);

/// The tool never reached its daemon.
bool is_outage(std::string_view error_message);
/// Whether condor_submit gave up before it could have made a job.
bool never_reached_the_queue(std::string_view error_message);
/// The daemon did not accept the credential, or not for this. That says nothing about the request itself.
bool is_refused_credential(std::string_view error_message);
/// The schedd has as many jobs as it allows, in all or for this user, or the batch is too large.
bool is_job_limit(std::string_view error_message);
bool is_missing_file(std::string_view error_message);
bool keeps_no_history(std::string_view error_message);

}  // namespace interlink::condor
