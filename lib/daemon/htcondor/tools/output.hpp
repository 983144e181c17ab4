#pragma once

#include "common/util/result.hpp"
#include "common/util/text.hpp"

/// What HTCondor's tools print, apart from ads.
namespace interlink::condor {

/// The CLUSTER.PROC ids in the output of `condor_submit -terse`, which must number `count`.
result<strings> read_job_ids(std::string_view output, std::size_t count);

/// Whether `text` has one of the phrases in any case. They are given in lower case.
bool mentions(std::string_view text, std::initializer_list<std::string_view> phrases);

/// The tool found no address for the schedd.
bool is_schedd_not_located(std::string_view error_message);
/// The tool never reached its daemon.
bool is_outage(std::string_view error_message);
/// Whether condor_submit, by its own words, gave up before it could have made a job.
bool has_failed_before_the_queue(std::string_view printed);
/// How the client's error then begins.
inline constexpr std::string_view nothing_submitted = "no job was submitted: ";
/// The same question of the client's error.
inline bool never_reached_the_queue(std::string_view error_message) {
  return error_message.starts_with(nothing_submitted);
}
/// The daemon did not accept the credential, or not for this. That says nothing about the request itself.
bool is_refused_credential(std::string_view error_message);
/// The schedd has as many jobs as it allows, in all or for this user, or the batch is too large.
bool is_job_limit(std::string_view error_message);
/// The schedd's answer to `copy_to_spool`, from 25.8 on.
bool is_refused_cluster_executable(std::string_view error_message);
bool is_missing_file(std::string_view error_message);
bool keeps_no_history(std::string_view error_message);

}  // namespace interlink::condor
