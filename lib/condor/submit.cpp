#include "condor/submit.hpp"

#include <algorithm>

namespace interlink::condor {
namespace {

/// Beyond the grace period: the kubelet's last two seconds, and time to hand over the journal.
constexpr std::int64_t vacate_margin = 15;

std::string transport_lines(bool remote) {
  if (!remote) {
    return "output = ../../journals/$(pod_uid)\n"
           "stream_output = true\n"
           "erase_output_and_error_on_restart = false\n"
           "transfer_output_files = \"\"\n"
           "when_to_transfer_output = ON_EXIT\n"
           "skip_filechecks = true\n";
  }
  // An ended job waits, for ten days at most, until the daemon has fetched its journal.
  return cat("transfer_output_files = ", plan::journal_file, "\n",
             "when_to_transfer_output = ON_EXIT_OR_EVICT\n"
             "leave_in_queue = (JobStatus == 4 || (JobStatus == 3 && !regexp(\"",
             our_removal, "\", RemoveReason ?: \"\"))) && time() - EnteredCurrentStatus < 864000\n");
}

bool mentions(std::string_view text, std::initializer_list<std::string_view> phrases) {
  const auto lower = lowercase(text);
  return std::ranges::any_of(phrases, [&](std::string_view phrase) { return lower.contains(phrase); });
}

}  // namespace

std::string describe_jobs(const submit_context& context, const plan::job_request& job,
                          std::span<const submission> pods) {
  const auto& runner = job.runner_path.empty() ? context.runner : job.runner_path;
  auto text =
      cat("universe = vanilla\n",                                                                                  //
          "executable = ", replace_all(runner, "$", "$(DOLLAR)"), "\n",                                            //
          "transfer_executable = ", job.runner_path.empty() ? "true" : "false", "\n",                              //
          "initialdir = pods/$(pod_uid)\n",                                                                        //
          "should_transfer_files = YES\n",                                                                         //
          "transfer_input_files = ", plan::plan_file, context.remote ? cat(", ../../", blank_journal) : "", "\n",  //
          transport_lines(context.remote),                                                                         //
          "request_cpus = ", job.needs.cpus, "\n",                                                                 //
          "request_memory = ", job.needs.memory_mib, "\n",                                                         //
          "job_max_vacate_time = ", job.grace_period + vacate_margin, "\n");
  if (job.needs.disk_kib > 0) text += cat("request_disk = ", job.needs.disk_kib, "\n");
  if (job.needs.gpus > 0) text += cat("request_gpus = ", job.needs.gpus, "\n");
  text += "want_graceful_removal = true\nnotification = never\nMY.WantRemoteUpdates = true\n";
  text += cat("on_exit_remove = ExitBySignal =!= true || ExitSignal =!= ", plan::requeue_signal, "\n",
              "job_machine_attrs = Machine\n"
              "rank = TARGET.HasSingularity =?= true\n");
  text += job.submit_lines;
  // Last, so that nothing above can replace them.
  text += cat("\nMY.InterlinkInstance = \"", context.instance, "\"\n",
              "MY.InterlinkPodUID = \"$(pod_uid)\"\n"
              "MY.InterlinkPodName = \"$(pod_name)\"\n"
              "MY.InterlinkNamespace = \"$(pod_namespace)\"\n"
              "queue pod_uid, pod_name, pod_namespace from (\n");
  for (const auto& pod : pods) text += cat(pod.uid, " ", pod.name, " ", pod.space, "\n");
  return text + ")\n";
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

bool is_outage(std::string_view complaint) {
  return !mentions(complaint, {"authenticate:", "denied", "not authorized", "unauthorized", "(errno 2)"}) &&
         mentions(complaint, {"can't find address", "failed to connect", "cedar:", "secman:", "unable to locate",
                              "couldn't contact", "timed out", "failed to spool"});
}

bool keeps_no_history(std::string_view complaint) {
  return mentions(complaint,
                  {"no history file", "history file not", "history is not", "history undefined", "not enabled"});
}

}  // namespace interlink::condor
