#include "daemon/jobs/state/adoption.hpp"

#include <algorithm>

namespace interlink::jobs {
namespace {

/// In seconds. The pod's own is not known, so this errs towards a long one.
constexpr int adopted_grace_period = 600;

int exit_code_of_job(const job_ad& job) {
  if (job.exit_signal) return 128 + *job.exit_signal;
  return job.exit_code.value_or(never_started_code);
}

}  // namespace

record complete_adopted_record(record pod) {
  if (!is_adopted(pod)) return pod;
  // It has no name, so that no request for one of the pod's real containers can match it.
  pod.spec.containers = {container_spec{}};
  // Whether the job runs again after an eviction was settled by whoever submitted it.
  pod.spec.restart = k8s::restart_policy::on_failure;
  pod.spec.job.grace_period = adopted_grace_period;
  // The Python plugin's completed jobs stay in the queue, and a stored record may be settled in spite of that.
  if (!pod.spec.adopted_from.empty()) pod.progress.settled = false;
  return pod;
}

journal::snapshot snapshot_from_ad(const job_ad& job, timestamp now) {
  // The daemon removes a spooled job that has completed, and the history then has it as removed.
  const bool has_exited = job.status == job_status::completed || (job.removed_by_daemon() && job.exit_code == 0);
  if (!job.is_active() && !has_exited) return {};

  const auto entered = job.entered != 0 ? job.entered : now;
  journal::container_state container{.runs = 1, .started = job.started != 0 ? job.started : entered};
  if (has_exited) {
    const int code = exit_code_of_job(job);
    container.now = journal::phase::terminated;
    container.ended = {
        .code = code, .reason = code == 0 ? "Completed" : "Error", .started = job.started, .finished = entered};
  } else {
    container.now = journal::phase::running;
    container.probes = {.started = true, .ready = true, .was_ready = true};
  }
  return {.at = {.attempt = std::max(job.attempts, 1U)}, .containers = {container}, .done = has_exited};
}

}  // namespace interlink::jobs
