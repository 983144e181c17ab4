#include "daemon/jobs/state/progress.hpp"

#include <algorithm>

namespace interlink::jobs {
namespace {

using journal::phase;

bool has_own_ending(const journal::container_state& container) {
  return container.ended && !container.ended->interrupted;
}

timestamp completion_time(const job_ad& job, timestamp now) { return job.entered != 0 ? job.entered : now; }

/// How the container's last run of an attempt ended, now that the attempt is over.
journal::termination last_ending(const pod_progress& progress, const journal::container_state& container,
                                 timestamp now) {
  if (has_own_ending(container)) return *container.ended;
  if (container.started == 0 && container.previous) return *container.previous;
  auto end = container.ended.value_or(
      journal::termination{.started = container.started, .finished = now, .interrupted = true});
  const bool for_memory = !progress.memory_kill.empty();
  if (for_memory || end.code == 0) end.code = killed_code;
  end.reason = for_memory ? "OOMKilled" : "Evicted";
  end.message = for_memory ? progress.memory_kill.str() : cat("HTCondor evicted the job from ", progress.state.machine);
  return end;
}

/// Adds the attempt that has ended to what the containers did earlier.
void carry_over(pod_progress& progress, timestamp now) {
  const auto& state = progress.state;
  for (std::uint32_t index = 0; index < state.containers.size(); ++index) {
    const auto& container = state.containers[index];
    // A launch that was still waiting for its image is no run.
    const bool last_never_started = container.runs > 0 && container.started == 0 && !has_own_ending(container);
    const auto runs = container.runs - (last_never_started ? 1 : 0);
    if (runs == 0) continue;
    progress.earlier.resize(std::max(progress.earlier.size(), state.containers.size()));
    auto& earlier = progress.earlier[index];
    earlier = {earlier.count + runs, {state.at.attempt, index, runs}, last_ending(progress, container, now)};
  }
  progress.memory_kill = {};
}

/// Forgets that attempt and all later ones. The runs before them are counted with theirs, and so are forgotten too.
void go_back_to(std::uint32_t attempt, pod_progress& progress) {
  progress.state = {.at = {.attempt = attempt}};
  for (auto& earlier : progress.earlier) {
    if (earlier.last.attempt >= attempt) earlier = {};
  }
}

/// The verdicts of the probes that the daemon runs are not in the runner's snapshots.
void preserve_daemon_probe_results(const journal::snapshot& old, journal::snapshot& fresh) {
  for (std::size_t index = 0; index < std::min(old.containers.size(), fresh.containers.size()); ++index) {
    const auto& before = old.containers[index];
    auto& after = fresh.containers[index];
    const bool is_the_probed_run = before.daemon_probes && before.now == phase::running && before.runs == after.runs;
    if (!is_the_probed_run) continue;
    after.probes = before.probes;
    if (after.now != phase::running) after.probes.started = after.probes.ready = false;
  }
}

/// Once a failure has been reported, later states of the containers must not turn it into a success.
void discount_late_endings(const journal::snapshot& known, journal::snapshot& fresh) {
  for (std::size_t index = 0; index < fresh.containers.size(); ++index) {
    const bool was_over = index < known.containers.size() && known.containers[index].now == phase::terminated;
    auto& end = fresh.containers[index].ended;
    if (end && !was_over) end->interrupted = true;
  }
}

bool is_newer(const journal::snapshot& fresh, const journal::snapshot& known) {
  const bool fills_it_in = known.abridged && !fresh.abridged;
  return fresh.at > known.at || (fresh.at == known.at && fills_it_in);
}

/// A runner that finds that the pod may have run says so, and starts nothing.
bool declines_to_rerun(const journal::snapshot& state) {
  return state.interrupted && state.containers.empty() && state.requeued.empty();
}

/// A job's ad has the reason, and not the message.
std::optional<failure> failure_of_the_runner(const journal::snapshot& state, timestamp now) {
  const auto& reason = state.failure_reason;
  if (state.failure.empty() && reason.empty()) return std::nullopt;
  if (reason.empty()) return failure{"RunnerFailed", state.failure, never_started_code, now};
  const int code = reason == journal::stage_out_failed ? lost_output_code : never_started_code;
  return failure{reason, state.failure, code, now};
}

/// Whether a later attempt shows that the output went with the directory of the one in which the containers succeeded.
bool has_lost_its_output(const record& pod, const journal::snapshot& later) {
  const bool had_succeeded_unseen = pod.spec.job.stages_out() && !pod.runs_only_once() && declines_to_rerun(later);
  return !later.done && (awaits_delivery(pod) || had_succeeded_unseen);
}

bool apply_snapshot(record& pod, journal::snapshot state, timestamp now) {
  auto& known = pod.progress.state;
  // HTCondor runs a job again if it loses the end of an attempt. The result of that attempt stands all the same.
  const bool is_an_earlier_result = state.done && state.at.attempt < known.at.attempt && !has_result(pod);
  if (is_an_earlier_result) go_back_to(state.at.attempt, pod.progress);
  if (!is_newer(state, known)) return false;
  if (state.at.attempt == known.at.attempt) {
    preserve_daemon_probe_results(known, state);
    if (known.interrupted && !state.done) state.interrupted = true;
  } else {
    const bool follows_another = known.at.attempt > 0 || declines_to_rerun(state);
    if (follows_another && has_result(pod)) return false;
    if (has_lost_its_output(pod, state)) {
      fail_pod(pod, lost_output("the job lost its machine after the containers had ended", now));
      return true;
    }
    if (pod.runs_only_once() && (declines_to_rerun(state) || journal::has_begun(known))) {
      fail_pod(pod, eviction(pod, now));
      return true;
    }
    carry_over(pod.progress, now);
  }
  if (auto why = failure_of_the_runner(state, now)) fail_pod(pod, std::move(*why));
  const bool ended_before_the_failure = state.failure_reason == journal::stage_out_failed;
  if (pod.progress.failed && !ended_before_the_failure) discount_late_endings(known, state);

  const bool is_the_first = known.at.attempt == 0;
  known.at = state.at;
  const bool changed = is_the_first || known != state;
  known = std::move(state);
  return changed;
}

}  // namespace

bool containers_have_ended(const record& pod) {
  const auto& state = pod.progress.state;
  if (state.done) return true;
  return std::ranges::all_of(pod.spec.containers, [&](const container_spec& each) {
    if (each.role == k8s::container_role::sidecar) return true;
    if (each.index >= state.containers.size()) return false;
    const auto& container = state.containers[each.index];
    return container.now == phase::terminated && has_own_ending(container);
  });
}

bool containers_have_succeeded(const record& pod) {
  const auto& states = pod.progress.state.containers;
  const auto has_succeeded = [&](const container_spec& each) {
    if (each.role == k8s::container_role::sidecar) return true;
    return each.index < states.size() && has_own_ending(states[each.index]) && states[each.index].ended->code == 0;
  };
  return containers_have_ended(pod) && std::ranges::all_of(pod.spec.containers, has_succeeded);
}

bool awaits_delivery(const record& pod) {
  const auto& progress = pod.progress;
  const bool has_arrived = progress.delivered || progress.state.output == journal::delivery::arrived;
  return pod.spec.job.stages_out() && !has_arrived && !progress.failed && containers_have_succeeded(pod);
}

bool has_result(const record& pod) {
  return pod.progress.failed || (containers_have_ended(pod) && !awaits_delivery(pod));
}

failure lost_output(std::string_view cause, timestamp now) {
  return {journal::stage_out_failed, cat("the pod's output has not arrived: ", cause), lost_output_code, now};
}

void fail_pod(record& pod, failure why) {
  if (!has_result(pod)) pod.progress.failed = std::move(why);
}

failure eviction(const record& pod, timestamp now) {
  const auto& machine = pod.progress.state.machine;
  const auto where = machine.empty() ? "" : cat(" from ", machine);
  return {"Evicted", cat("HTCondor evicted the job", where, ", and the pod's restartPolicy is Never"), killed_code,
          now};
}

bool apply_snapshots(record& pod, std::span<const journal::snapshot> snapshots, timestamp now) {
  journal::position last_result;
  for (const auto& state : snapshots) {
    if (state.done) last_result = state.at;
  }
  bool changed = false;
  for (const auto& state : snapshots) {
    // A runner that could not leave its mark has run again, and may have delivered what an earlier attempt lost.
    const bool is_overtaken = state.at < last_result && has_lost_its_output(pod, state);
    if (!is_overtaken) changed = apply_snapshot(pod, state, now) || changed;
  }
  return changed;
}

void apply_success_from_ad(record& pod, const job_ad& job, timestamp now) {
  auto& state = pod.progress.state;
  for (const auto& each : pod.spec.containers) {
    if (each.index >= state.containers.size()) state.containers.resize(each.index + 1);
    auto& container = state.containers[each.index];
    if (container.now == phase::terminated && has_own_ending(container)) continue;
    if (container.started == 0) container.started = job.started;
    container.now = phase::terminated;
    container.runs = std::max(container.runs, 1U);
    container.ended = {.reason = "Completed", .started = container.started, .finished = completion_time(job, now)};
  }
  state.at.attempt = std::max(state.at.attempt, 1U);
  state.interrupted = false;
  state.done = true;
  state.notices.emplace_back("the journal broke off, so the result is the job's exit code and the logs lack their end");
  pod.progress.delivered = pod.spec.job.stages_out();
}

}  // namespace interlink::jobs
