#include "pods/outcome.hpp"

#include <algorithm>

#include "condor/submit.hpp"

namespace interlink::pods {
namespace {

using journal::phase;

// HTCondor's HoldReasonCode.
constexpr int held_by_user = 1;
constexpr int submitted_on_hold = 15;
constexpr int out_of_resources = 34;

bool is_active(job_status status) {
  return status == job_status::running || status == job_status::transferring || status == job_status::suspended;
}

bool never_reruns(const record& pod) { return pod.spec.restart == kube::restart_policy::never && !pod.adopted(); }

/// An attempt alone proves nothing: it may end before any container starts. If one did start unseen, the next runner
/// finds that out, and starts nothing.
bool has_run(const record& pod, const job_ad& job) { return job.marked || journal::has_begun(pod.progress.state); }

bool held_for_memory(const job_ad& job) {
  return job.status == job_status::held && (job.hold_code == out_of_resources || job.hold_code == 21) &&
         lowercase(job.hold_reason).contains("memory");
}

void fail_evicted(record& pod, timestamp now) {
  const auto& machine = pod.progress.state.machine;
  fail_pod(pod, "Evicted",
           cat("HTCondor evicted the job", machine.empty() ? "" : " from ", machine,
               ", and the pod's restartPolicy is Never"),
           now);
}

/// Adds the attempt that has ended to what the containers did earlier.
void carry_over(pod_progress& progress, timestamp now) {
  const auto& state = progress.state;
  if (journal::has_begun(state)) progress.earlier.resize(std::max(progress.earlier.size(), state.containers.size()));
  for (std::uint32_t index = 0; index < state.containers.size(); ++index) {
    const auto& container = state.containers[index];
    const bool last_never_started = container.started == 0 && (!container.ended || container.ended->interrupted);
    const auto runs = container.runs - (container.runs > 0 && last_never_started ? 1 : 0);
    if (runs == 0) continue;
    auto end =
        container.ended.value_or(journal::ending{.started = container.started, .finished = now, .interrupted = true});
    if (end.interrupted) {
      end.code = end.code != 0 ? end.code : 137;
      end.reason = "Evicted";
      end.message = "HTCondor evicted the job from " + state.machine;
    }
    if (end.interrupted && !progress.memory_kill.empty()) {
      end.code = 137;
      end.reason = "OOMKilled";
      end.message = progress.memory_kill;
    }
    auto& earlier = progress.earlier[index];
    earlier = {earlier.count + runs, {state.at.attempt, index, runs}, std::move(end)};
  }
  progress.memory_kill.clear();
}

/// The verdicts of the probes that the daemon runs are not in the runner's snapshots.
void keep_daemon_verdicts(const journal::snapshot& old, journal::snapshot& fresh) {
  for (std::size_t index = 0; index < std::min(old.containers.size(), fresh.containers.size()); ++index) {
    const auto& before = old.containers[index];
    auto& after = fresh.containers[index];
    if (!before.daemon_probes || before.now != phase::running || before.runs != after.runs) continue;
    after.probes = before.probes;
    if (after.now != phase::running) after.probes.started = after.probes.ready = false;
  }
}

void observe_hold(record& pod, const job_ad& job, timestamp now) {
  const auto message = "HTCondor put the job on hold: " + job.hold_reason;
  const bool waits = job.hold_code == held_by_user || job.hold_code == submitted_on_hold ||
                     (job.hold_code == condor::spooling_hold && now < job.entered + (3600 * one_second));
  if (held_for_memory(job) && !never_reruns(pod) && !pod.adopted()) {
    pod.progress.memory_kill = "OOMKilled: " + message;
  } else if (held_for_memory(job)) {
    fail_pod(pod, "OOMKilled", "OOMKilled: " + message, now);
  } else if (!waits) {
    fail_pod(pod, "JobHeld", message, now);
  } else if (has_run(pod, job) && never_reruns(pod)) {
    fail_pod(pod, "Evicted", message + "; that evicted the pod, whose restartPolicy is Never", now);
  }
}

/// An adopted job has no journal, so its ad stands in for every container.
void mirror_job(record& pod, const job_ad& job, timestamp now) {
  journal::container_state container{.runs = 1, .started = job.started};
  if (is_active(job.status)) {
    container.now = phase::running;
    container.probes = {.started = true, .ready = true, .was_ready = true};
  } else if (job.status == job_status::completed ||
             (job.status == job_status::removed && job.exit_code == 0 && job.removed_by_us())) {
    const int code = job.exit_signal ? 128 + *job.exit_signal : job.exit_code.value_or(128);
    container.now = phase::terminated;
    container.ended = {.code = code,
                       .reason = code == 0 ? "Completed" : "Error",
                       .started = job.started,
                       .finished = job.entered != 0 ? job.entered : now};
  } else {
    pod.progress.state = {};
    return;
  }
  pod.progress.state = {
      .at = {.attempt = std::max(job.attempts, 1U)}, .containers = {container}, .done = container.ended.has_value()};
}

}  // namespace

bool job_ad::removed_by_us() const {
  return status == job_status::removed && remove_reason.contains(condor::our_removal);
}

bool job_ad::awaits_input() const { return status == job_status::held && hold_code == condor::spooling_hold; }

bool job_ad::half_submitted() const {
  return !staged &&
         (awaits_input() || (status == job_status::removed && remove_reason.contains(condor::staging_removal)));
}

strings job_attributes() {
  return {"ClusterId",
          "ProcId",
          "GlobalJobId",
          "InterlinkInstance",
          "InterlinkPodUID",
          "JobStatus",
          "NumShadowStarts",
          "InterlinkStarted",
          "VacateReason",
          "NumHolds",
          "RemoteHost",
          "StageInFinish",
          "HoldReasonCode",
          "HoldReason",
          "RemoveReason",
          "ExitCode",
          "ExitSignal",
          "ExitBySignal",
          "QDate",
          "JobCurrentStartDate",
          "EnteredCurrentStatus",
          std::string(journal::state_attribute)};
}

job_ad read_job_ad(const condor::ad& ad, std::string_view instance) {
  const auto bounded = [&](std::string_view name, std::int64_t most) {
    return std::clamp<std::int64_t>(ad.number(name).value_or(0), 0, most);
  };
  const auto time = [&](std::string_view name) { return bounded(name, UINT32_MAX) * one_second; };
  job_ad job{.id = cat(bounded("ClusterId", INT32_MAX), ".", bounded("ProcId", INT32_MAX)),
             .uid = ad.text("InterlinkInstance") == instance ? ad.text("InterlinkPodUID") : "",
             .global_id = ad.text("GlobalJobId"),
             .status = static_cast<job_status>(bounded("JobStatus", 8) % 8),
             .attempts = static_cast<std::uint32_t>(bounded("NumShadowStarts", INT32_MAX)),
             .marked = !ad.text("InterlinkStarted").empty(),
             .on_machine = !ad.text("RemoteHost").empty(),
             .staged = bounded("StageInFinish", 1) > 0,
             .hold_code = static_cast<int>(bounded("HoldReasonCode", INT32_MAX)),
             .hold_reason = one_line(ad.text("HoldReason")),
             .holds = static_cast<int>(bounded("NumHolds", 100)),
             .vacate_reason = one_line(ad.text("VacateReason")),
             .remove_reason = one_line(ad.text("RemoveReason")),
             .queued = time("QDate"),
             .started = time("JobCurrentStartDate"),
             .entered = time("EnteredCurrentStatus"),
             .state_word = ad.text(journal::state_attribute)};
  if (ad.flag("ExitBySignal")) {
    job.exit_signal = bounded("ExitSignal", 127);
  } else if (ad.number("ExitCode")) {
    job.exit_code = bounded("ExitCode", 255);
  }
  return job;
}

bool has_result(const record& pod) {
  const auto& state = pod.progress.state;
  if (pod.progress.failed || state.done) return true;
  return !pod.adopted() && std::ranges::all_of(pod.spec.containers, [&](const container_spec& each) {
    if (each.part == kube::role::sidecar) return true;
    if (each.index >= state.containers.size()) return false;
    const auto& container = state.containers[each.index];
    return container.now == phase::terminated && container.ended && !container.ended->interrupted;
  });
}

void fail_pod(record& pod, std::string reason, std::string message, timestamp now, int code) {
  if (!has_result(pod)) pod.progress.failed = {std::move(reason), std::move(message), code, now};
}

bool absorb(record& pod, journal::snapshot state, timestamp now) {
  auto& known = pod.progress.state;
  if (state.at < known.at || (state.at == known.at && (state.abridged || !known.abridged))) return false;
  if (state.at.attempt > known.at.attempt) {
    const bool declined = state.interrupted && state.containers.empty() && state.requeued.empty();
    if ((declined || known.at.attempt > 0) && has_result(pod)) return false;
    if ((declined || journal::has_begun(known)) && never_reruns(pod)) {
      fail_evicted(pod, now);
      return true;
    }
    carry_over(pod.progress, now);
  } else {
    keep_daemon_verdicts(known, state);
    state.interrupted = state.interrupted || (known.interrupted && !state.done);
  }
  if (!state.failure.empty()) fail_pod(pod, "RunnerFailed", state.failure, now, 128);
  // A failure has been reported, and later news of the containers must not turn it into a success.
  for (std::size_t index = 0; pod.progress.failed && index < state.containers.size(); ++index) {
    const bool was_over = index < known.containers.size() && known.containers[index].now == phase::terminated;
    if (auto& end = state.containers[index].ended; end && !was_over) end->interrupted = true;
  }
  const bool changed = std::exchange(known.at, state.at).attempt == 0 || known != state;
  known = std::move(state);
  return changed;
}

bool observe(record& pod, const job_ad& job, timestamp now) {
  auto& state = pod.progress.state;
  // The journal can be ahead of a query that was under way when the job started.
  if (job.attempts < state.at.attempt && !pod.adopted() && job.status != job_status::removed &&
      job.status != job_status::completed)
    return false;
  const auto before = std::tuple(pod.status, pod.hold_reason, state.interrupted, has_result(pod), state.at);
  pod.vacate_reason = job.vacate_reason;
  pod.status = job.status;
  pod.hold_reason = job.status == job_status::held ? job.hold_reason : "";
  if (pod.adopted() && !has_result(pod)) mirror_job(pod, job, now);

  const bool waiting = job.status == job_status::idle || job.status == job_status::held;
  // More attempts prove no eviction, since a schedd that restarts counts one for each job that it reconnects to.
  // If the job has really started again, its new runner says so.
  const bool evicted = waiting && has_run(pod, job);
  if (waiting && state.at.attempt > 0 && !state.done) state.interrupted = true;
  if (job.status == job_status::removed) {
    fail_pod(pod, "JobRemoved", "the job was removed from HTCondor's queue: " + job.remove_reason, now);
  } else if (job.status == job_status::held) {
    observe_hold(pod, job, now);
  } else if (never_reruns(pod) && evicted) {
    fail_evicted(pod, now);
  } else if (job.status == job_status::completed) {
    const auto how = job.exit_signal ? cat("was killed by signal ", *job.exit_signal)
                                     : cat("exited with code ", job.exit_code.value_or(0));
    const int code = job.exit_signal ? 128 + *job.exit_signal : job.exit_code.value_or(0);
    fail_pod(pod, "RunnerDied", cat("the job's runner ", how, " without reporting the pod's result"), now,
             code != 0 ? code : 137);
  }
  if (waiting) expire(pod, now);
  return before != std::tuple(pod.status, pod.hold_reason, state.interrupted, has_result(pod), state.at);
}

bool expire(record& pod, timestamp now) {
  const auto& spec = pod.spec;
  if (has_result(pod)) return false;
  if (spec.deadline != 0 && now >= spec.deadline) {
    fail_pod(pod, "DeadlineExceeded", "the pod's deadline (activeDeadlineSeconds) passed while its job was waiting",
             now);
  } else if (spec.queue_timeout > 0 && !journal::has_begun(pod.progress.state) && pod.progress.earlier.empty() &&
             now >= spec.created + (spec.queue_timeout * one_second)) {
    fail_pod(pod, "QueueTimeout",
             cat("the job did not start within ", spec.queue_timeout, " s (Job.QueueTimeoutSeconds)"), now);
  }
  return has_result(pod);
}

disposal dispose_stray(const job_ad& job, timestamp now, int grace_period) {
  if (job.status != job_status::removed) return disposal::remove;
  // Forcing a job out while it is still on its machine would cut its grace period short.
  const bool overdue = now > job.entered + ((grace_period + 60L) * one_second);
  const bool left_in_spool = (job.staged && !job.on_machine && !job.removed_by_us()) || job.half_submitted();
  return overdue || left_in_spool ? disposal::force_out : disposal::keep;
}

disposal dispose(const record& pod, const job_ad& job, bool deleted, bool fetched, timestamp now) {
  const auto way_out = dispose_stray(job, now, pod.adopted() ? 600 : pod.spec.job.grace_period);
  if (deleted) return way_out;
  // Its output is for its owner to fetch.
  if (pod.adopted() && job.status == job_status::completed) return disposal::keep;
  const bool stopped =
      !is_active(job.status) && (!job.on_machine || job.status != job_status::removed || way_out != disposal::keep);
  const bool ends = has_result(pod) || job.status == job_status::completed;
  if (pod.spec.spooled && !fetched && job.attempts > 0 && ends) return stopped ? disposal::fetch : disposal::keep;
  const auto back_off = std::min(10L << std::clamp(job.holds - 1, 0, 5), 300L) * one_second;
  if (!has_result(pod) && held_for_memory(job) && now >= job.entered + back_off) return disposal::release;
  if (!has_result(pod)) return disposal::keep;
  // A job that is ending by itself is left to, so that HTCondor's history shows it as completed.
  const bool finishing = !pod.progress.failed && job.attempts == pod.progress.state.at.attempt && is_active(job.status);
  return finishing || (job.status == job_status::completed && !pod.spec.spooled) ? disposal::keep : way_out;
}

}  // namespace interlink::pods
