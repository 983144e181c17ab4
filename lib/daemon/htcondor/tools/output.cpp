#include "daemon/htcondor/tools/output.hpp"

#include <algorithm>

namespace interlink::condor {

bool mentions(std::string_view text, std::initializer_list<std::string_view> phrases) {
  const auto lower = lowercase(text);
  return std::ranges::any_of(phrases, [&](std::string_view phrase) { return lower.contains(phrase); });
}

result<strings> read_job_ids(std::string_view output, std::size_t count) {
  strings ids;
  for (const auto& line : split(output, "\n")) {
    const auto parts = split(line, ". -\r");
    if (parts.size() != 4 || parts[0] != parts[2] || !to_number<std::uint32_t>(parts[0])) continue;
    const auto first = to_number<std::uint32_t>(parts[1]);
    const auto last = to_number<std::uint32_t>(parts[3]);
    if (!first || !last) continue;
    for (std::uint64_t proc = *first; proc <= *last && ids.size() <= count; ++proc)
      ids.push_back(cat(parts[0], ".", proc));
  }
  if (ids.size() != count) return fail(cat("condor_submit did not print ", count, " job ids: ", one_line(output)));
  return ids;
}

bool is_schedd_not_located(std::string_view error_message) {
  // condor_q prints "(null)" on a machine whose configuration has no schedd.
  return mentions(error_message, {"can't find address", "no record of schedd", "couldn't contact the condor_collector",
                                  "couldn't locate", "unable to locate", "no such schedd", "error: (null)"});
}

bool is_outage(std::string_view error_message) {
  const bool lost_contact =
      is_schedd_not_located(error_message) ||
      mentions(error_message, {"failed to connect", "cedar:", "secman:", "couldn't contact", "timed out",
                               "failed to spool", "can't find collector", "unable to resolve"});
  return lost_contact && !is_refused_credential(error_message) && !is_missing_file(error_message);
}

bool has_failed_before_the_queue(std::string_view printed) {
  // A submit may lose its schedd later too, as it spools. It then has another message.
  const bool failed_to_connect =
      mentions(printed, {"error: can't find address of", "error: failed to connect to queue manager",
                         "error: failed to connect to local queue manager"});
  return failed_to_connect && !mentions(printed, {"failed to commit job submission", "failed to spool"});
}

bool is_refused_credential(std::string_view error_message) {
  // A site's SUBMIT_REQUIREMENT may use such words too, but HTCondor's own come without this preamble.
  if (mentions(error_message, {"failed to commit job submission"})) return false;
  return mentions(error_message, {"authenticate:", "denied", "not authorized", "unauthorized", "seteffectiveowner"});
}

bool is_job_limit(std::string_view error_message) {
  return mentions(error_message, {"max_jobs_per_owner", "max_jobs_submitted", "max_jobs_per_submission"});
}

bool is_refused_cluster_executable(std::string_view error_message) {
  return mentions(error_message, {"error: request to transfer executable"});
}

bool is_missing_file(std::string_view error_message) { return mentions(error_message, {"(errno 2)"}); }

bool keeps_no_history(std::string_view error_message) {
  return mentions(error_message, {"no history file", "history file not", "history is not", "history undefined",
                                  "history is unset", "not enabled", "history has been disabled"});
}

}  // namespace interlink::condor
