#include "schedd/description.hpp"

#include "plan/plan.hpp"

namespace interlink::schedd {
namespace {

/// Beyond the grace period: the kubelet's last two seconds, and time to hand over the journal.
constexpr std::int64_t vacate_margin = 15;

strings streaming_lines() {
  return {cat("transfer_input_files = ", plan::plan_file),
          "output = ../../journals/$(pod_uid)",
          "stream_output = true",
          "erase_output_and_error_on_restart = false",
          "transfer_output_files = \"\"",
          "when_to_transfer_output = ON_EXIT",
          "skip_filechecks = true"};
}

strings spooling_lines() {
  // An ended job waits, for ten days at most, until the daemon has fetched its journal.
  const auto removed_by_another = cat("JobStatus == 3 && !regexp(\"", our_removal, "\", RemoveReason ?: \"\")");
  return {
      cat("transfer_input_files = ", plan::plan_file, ", ../../", plan::blank_journal),
      cat("transfer_output_files = ", plan::journal_file), "when_to_transfer_output = ON_EXIT_OR_EVICT",
      cat("leave_in_queue = (JobStatus == 4 || (", removed_by_another, ")) && time() - EnteredCurrentStatus < 864000")};
}

/// Some sites refuse a size without its unit. An HTCondor-CE sizes its copy of the job by the last two.
strings resource_lines(const plan::job_request& job) {
  const auto& needs = job.needs;
  strings lines{cat("request_cpus = ", needs.cpus), cat("request_memory = ", needs.memory_mib, "M"),
                cat("job_max_vacate_time = ", job.grace_period + vacate_margin), cat("MY.xcount = ", needs.cpus),
                cat("MY.maxMemory = ", needs.memory_mib)};
  if (needs.disk_kib > 0) lines.push_back(cat("request_disk = ", needs.disk_kib, "K"));
  if (needs.gpus > 0) lines.push_back(cat("request_gpus = ", needs.gpus));
  return lines;
}

}  // namespace

bool can_share_a_submit(const plan::job_request& one, const plan::job_request& other) { return one == other; }

std::string describe_jobs(const submitter& from, std::span<const submission> pods, bool spooled) {
  const auto& job = pods.front().job;
  const bool sends_runner = job.runner_path.empty();
  strings lines{"universe = vanilla",
                "executable = " + replace_all(sends_runner ? from.runner : job.runner_path, "$", "$(DOLLAR)"),
                cat("transfer_executable = ", sends_runner ? "true" : "false"),
                "initialdir = pods/$(pod_uid)",
                "should_transfer_files = YES",
                "want_graceful_removal = true",
                "notification = never",
                "MY.WantRemoteUpdates = true",
                cat("on_exit_remove = ExitBySignal =!= true || ExitSignal =!= ", plan::requeue_signal),
                "job_machine_attrs = Machine",
                "rank = TARGET.HasSingularity =?= true"};
  const auto add = [&lines](const strings& more) { lines.insert(lines.end(), more.begin(), more.end()); };
  add(spooled ? spooling_lines() : streaming_lines());
  add(resource_lines(job));
  lines.push_back(job.submit_lines);

  // Last, so that nothing above can replace them.
  add({cat("MY.InterlinkInstance = \"", from.instance, "\""), "MY.InterlinkPodUID = \"$(pod_uid)\"",
       "MY.InterlinkPodName = \"$(pod_name)\"", "MY.InterlinkNamespace = \"$(pod_namespace)\""});
  if (!from.access_point.empty()) lines.push_back(cat("MY.InterlinkAccessPoint = \"", from.access_point, "\""));
  lines.emplace_back("queue pod_uid, pod_name, pod_namespace from (");
  for (const auto& pod : pods) lines.push_back(cat(pod.uid, " ", pod.name, " ", pod.space));
  return join(lines, "\n") + "\n)\n";
}

}  // namespace interlink::schedd
