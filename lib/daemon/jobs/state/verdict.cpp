#include "daemon/jobs/state/verdict.hpp"

#include <algorithm>
#include <array>
#include <cerrno>

#include "daemon/jobs/state/adoption.hpp"
#include "daemon/jobs/state/progress.hpp"

namespace interlink::jobs {
namespace {

// HTCondor's HoldReasonCode.
constexpr int held_by_user = 1;
constexpr int cannot_execute = 6;
constexpr int cannot_open_output = 7;
constexpr int cannot_open_input = 8;
constexpr int output_transfer_failed = 12;
constexpr int input_transfer_failed = 13;
constexpr int no_initial_directory = 14;
constexpr int submitted_on_hold = 15;
constexpr int held_by_machine = 21;
constexpr int out_of_resources = 34;
constexpr int job_lasted_too_long = 46;
constexpr int execution_lasted_too_long = 47;

/// An attempt alone proves nothing: it may end before any container starts. If one did start unseen, the next runner
/// finds that out, and starts nothing.
bool has_run(const record& pod, const job_ad& job) {
  // A routed job shows its copy's status with a delay, so this ad may be older than the start that the journal reports.
  const bool may_predate_the_start = job.routed && job.attempts == 0;
  return job.marked || (journal::has_begun(pod.progress.state) && !may_predate_the_start);
}

/// Another try would end the same way.
bool is_final_hold(const job_ad& job) {
  constexpr std::array file_errors{cannot_execute,         cannot_open_output,    cannot_open_input,
                                   output_transfer_failed, input_transfer_failed, no_initial_directory};
  constexpr std::array lasting_causes{ENOENT, ENOEXEC, EACCES, ENOTDIR, EISDIR};
  constexpr std::array limits{out_of_resources, job_lasted_too_long, execution_lasted_too_long};
  const bool file_is_unusable =
      std::ranges::contains(file_errors, job.hold_code) && std::ranges::contains(lasting_causes, job.hold_subcode);
  return file_is_unusable || std::ranges::contains(limits, job.hold_code);
}

bool held_for_a_url(const record& pod, const job_ad& job) {
  const bool names_a_url = job.hold_reason.contains("://") || job.hold_reason.contains("using protocol");
  const bool lacks_input = job.status == job_status::held && job.hold_code == input_transfer_failed;
  return lacks_input && names_a_url && !pod.spec.job.inputs.empty();
}

/// Each plugin has messages of its own. Those that are not known here may pass.
bool is_lasting_transfer_fault(std::string_view message) {
  constexpr std::array passing{"error: 408", "error: 429"};
  constexpr std::array lasting{"error: 4", "couldn't open file", "not found",    "no such file", "does not exist",
                               "denied",   "forbidden",          "unauthorized", "unsupported"};
  const auto is_mentioned = [lower = lowercase(message)](std::string_view phrase) { return lower.contains(phrase); };
  return std::ranges::none_of(passing, is_mentioned) && std::ranges::any_of(lasting, is_mentioned);
}

std::optional<failure> verdict_on_hold(const record& pod, const job_ad& job, timestamp now) {
  const bool upload_has_failed = pod.spec.job.stages_out() && job.hold_code == output_transfer_failed;
  if (upload_has_failed || awaits_delivery(pod)) return lost_output(job.hold_reason, now);
  if (should_fetch_input_again(pod, job)) return std::nullopt;
  if (held_for_a_url(pod, job))
    return failure{journal::stage_in_failed, "an input cannot be had: " + job.hold_reason, never_started_code, now};

  const auto message = "HTCondor put the job on hold: " + job.hold_reason;
  const bool cannot_run_again = pod.runs_only_once() && has_run(pod, job);
  if (held_for_memory(job)) {
    // Only a job that we submitted is ours to release.
    if (!pod.runs_only_once() && manages_job(pod)) return std::nullopt;
    return failure{"OOMKilled", "OOMKilled: " + message, killed_code, now};
  }
  const bool held_by_a_person = job.hold_code == held_by_user || job.hold_code == submitted_on_hold;
  if (held_by_a_person) {
    if (!cannot_run_again) return std::nullopt;
    return failure{"Evicted", message + "; that evicted the pod, whose restartPolicy is Never", killed_code, now};
  }
  if (cannot_run_again || is_final_hold(job)) return failure{"JobHeld", message, killed_code, now};

  // A job that stays on the spooling hold is replaced.
  if (job.awaits_input() && manages_job(pod)) return std::nullopt;

  // Many sites lift a hold by themselves.
  const std::int64_t timeout_seconds = pod.hold_timeout();
  if (job.as_of < job.entered + (timeout_seconds * one_second)) return std::nullopt;
  return failure{"JobHeld",
                 cat(message, "; it was not released within ", timeout_seconds, " s (Job.HoldTimeoutSeconds)"),
                 killed_code, now};
}

failure runner_death(const record& pod, const job_ad& job, timestamp now) {
  // A site's own on_exit_remove has kept the job from going back to the queue.
  if (const auto& why = pod.progress.state.requeued; !why.empty())
    return {"RunnerFailed", why, never_started_code, now};
  const int code = job.exit_signal ? 128 + *job.exit_signal : job.exit_code.value_or(0);
  const auto how = job.exit_signal ? cat("was killed by signal ", *job.exit_signal) : cat("exited with code ", code);
  return {"RunnerDied", cat("the job's runner ", how, " without reporting the pod's result"),
          code != 0 ? code : killed_code, now};
}

}  // namespace

std::optional<failure> verdict_on(const record& pod, const job_ad& job, timestamp now) {
  if (job.status == job_status::removed)
    return failure{"JobRemoved", "the job was removed from HTCondor's queue: " + job.remove_reason, killed_code, now};
  if (job.status == job_status::completed) return runner_death(pod, job, now);
  // More attempts prove no eviction, since a schedd that restarts counts one for each job that it reconnects to.
  // If the job has really started again, its new runner says so.
  if (!job.is_waiting()) return std::nullopt;
  if (job.status == job_status::held) {
    if (auto verdict = verdict_on_hold(pod, job, now)) return verdict;
  }
  // A routed job still looks idle for a while after its copy has started.
  if (job.routed && job.status == job_status::idle && journal::has_begun(pod.progress.state)) return std::nullopt;
  if (awaits_delivery(pod)) return lost_output("HTCondor evicted the job after the containers had ended", now);
  if (pod.runs_only_once() && has_run(pod, job)) return eviction(pod, now);
  return expiry(pod, now);
}

std::optional<failure> expiry(const record& pod, timestamp now) {
  const auto& spec = pod.spec;
  if (pod.deadline() != 0 && now >= pod.deadline()) {
    return failure{"DeadlineExceeded", "the pod's deadline (activeDeadlineSeconds) passed while its job was waiting",
                   killed_code, now};
  }
  const bool never_ran = !journal::has_begun(pod.progress.state) && pod.progress.earlier.empty();
  const bool waited_too_long = spec.queue_timeout > 0 && now >= spec.created + (spec.queue_timeout * one_second);
  if (!never_ran || !waited_too_long) return std::nullopt;
  return failure{"QueueTimeout",
                 cat("the job did not start within ", spec.queue_timeout, " s (Job.QueueTimeoutSeconds)"), killed_code,
                 now};
}

bool held_for_memory(const job_ad& job) {
  const bool by_the_machine = job.hold_code == out_of_resources || job.hold_code == held_by_machine;
  return job.status == job_status::held && by_the_machine && lowercase(job.hold_reason).contains("memory");
}

bool should_fetch_input_again(const record& pod, const job_ad& job) {
  constexpr int max_holds = 5;
  return held_for_a_url(pod, job) && job.holds < max_holds && !is_lasting_transfer_fault(job.hold_reason);
}

timestamp release_time(const job_ad& job) {
  const int doublings = std::clamp(job.holds - 1, 0, 5);
  return job.entered + (std::min(10 << doublings, 300) * one_second);
}

std::optional<removal> next_removal(const job_ad& job, std::int64_t timeout_seconds, timestamp now) {
  if (job.status != job_status::removed) return removal::plain;
  const bool overdue = now >= job.entered + (timeout_seconds * one_second);
  // A spooled job that another has removed stays in the queue, for its journal's sake.
  const bool left_in_spool = job.staged && !job.on_machine && !job.removed_by_daemon();
  if (overdue || left_in_spool || job.half_submitted()) return removal::forced;
  return std::nullopt;
}

std::optional<removal> next_removal_of_unwanted(const job_ad& job, timestamp now) {
  // A routed copy is the router's, which removes it when the original goes.
  if (!job.copy_of.empty()) return std::nullopt;
  constexpr std::int64_t max_grace = 660;
  return next_removal(job, max_grace, now);
}

bool is_worth_recovering(const job_ad& job) {
  const bool was_given_up = job.status == job_status::removed && job.removed_by != remover::someone_else;
  return job.copy_of.empty() && !was_given_up;
}

}  // namespace interlink::jobs
