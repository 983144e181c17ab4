#include "daemon/jobs/pods/status.hpp"

#include <algorithm>
#include <array>

#include "daemon/jobs/state/progress.hpp"

namespace interlink::pods {
namespace {

using jobs::job_fsm;
using jobs::job_status;
using jobs::record;
using journal::phase;

/// The `waiting` state of a container that its job does not run.
struct wait_reason {
  std::string reason;
  std::string message;
  job_wait kind = job_wait::none;
  bool backs_off = false;
};

wait_reason blocked(std::string reason, std::string message) {
  return {std::move(reason), std::move(message), job_wait::blocked};
}

const journal::container_state& state_of(const record& pod, std::uint32_t index) {
  static const journal::container_state unreported;
  const auto& containers = pod.progress.state.containers;
  return index < containers.size() ? containers[index] : unreported;
}

const jobs::earlier_runs* earlier_of(const record& pod, std::uint32_t index) {
  const auto& earlier = pod.progress.earlier;
  return index < earlier.size() && earlier[index].count > 0 ? &earlier[index] : nullptr;
}

/// `text`, and then each of the others that is not empty.
std::string join_messages(std::string text, std::string_view separator,
                          std::initializer_list<std::string_view> remarks) {
  for (const auto remark : remarks) {
    if (!remark.empty()) text += cat(text.empty() ? "" : separator, remark);
  }
  return text;
}

/// A routed job's runner is often out of reach. Any other speaks within moments.
bool is_presumed_running(const job_fsm& self, timestamp now) {
  const auto& seen = self.observed();
  const auto silence = (seen.routed ? 3 : 30) * one_second;
  return self.pod().progress.state.at.attempt == 0 && seen.running_since != 0 && now >= seen.running_since + silence;
}

wait_reason wait_for_a_job(const job_fsm& self, const status_context& context) {
  if (context.stands_by) return {"Submitting", "the job will be submitted when this daemon holds its node's Lease"};
  if (context.awaits_every_queue) {
    return blocked("ScheddUnavailable",
                   "the job will be submitted when every entry of AccessPoints has answered since the daemon's start, "
                   "as one of them may have it already");
  }
  if (context.lacks_room) {
    return blocked("JobLimitReached", cat("the job will be submitted when ", self.pod().access_point(),
                                          " or another access point has room for it under its MaxJobs"));
  }
  const auto error_message =
      context.schedd_error.empty() ? std::string_view(self.error_message()) : context.schedd_error;
  if (error_message.empty()) return {"Submitting", "waiting for the schedd to take the job"};
  if (self.is_over_the_limit() && context.schedd_error.empty())
    return blocked("JobLimitReached",
                   cat("the job will be submitted when the schedd has room for it: ", error_message));
  return blocked("ScheddUnavailable", cat("the job will be submitted when the schedd answers: ", error_message));
}

wait_reason wait_in_the_queue(const job_fsm& self, const status_context& context) {
  const auto& progress = self.pod().progress;
  const bool was_evicted = progress.state.interrupted && journal::has_begun(progress.state);
  auto message = cat("job ", progress.job, was_evicted ? " was evicted and" : "", " waits in HTCondor's queue");
  const auto why =
      context.schedd_error.empty() ? context.idle_reason : cat("the schedd does not answer: ", context.schedd_error);
  message = join_messages(std::move(message), ": ", {why});
  if (const auto& last = self.observed().reason; !last.empty()) message += cat("; its last start ended: ", last);
  return {"JobQueued", std::move(message), job_wait::queued};
}

/// Why the job is not running the pod.
wait_reason wait_of_the_job(const job_fsm& self, const status_context& context) {
  const auto& progress = self.pod().progress;
  const auto& seen = self.observed();
  const auto job = "job " + progress.job;
  if (progress.job.empty()) return wait_for_a_job(self, context);
  if (seen.status == job_status::held && !progress.memory_kill.empty())
    return {.reason = "CrashLoopBackOff",
            .message = cat("back-off before ", job, " runs again: ", progress.memory_kill),
            .backs_off = true};
  if (seen.status == job_status::held) return blocked("JobHeld", cat(job, " is on hold: ", seen.reason));
  if (seen.status == job_status::suspended) return blocked("JobSuspended", "HTCondor has suspended " + job);
  const bool is_deferred = self.not_before() > context.now && seen.status == job_status::idle;
  if (is_deferred && progress.state.requeued.empty())
    return {"JobQueued", job + " waits in HTCondor's queue until its gang tries again", job_wait::queued};
  if (!progress.state.requeued.empty())
    return {"JobQueued", cat(job, " went back to HTCondor's queue: ", progress.state.requeued), job_wait::queued};

  const bool was_stopped = progress.state.interrupted;
  const bool is_idle = seen.status == job_status::idle || (seen.status == job_status::unknown && !was_stopped);
  if (is_idle) return wait_in_the_queue(self, context);
  if (was_stopped) return blocked("JobInterrupted", cat("HTCondor has stopped ", job, " on ", progress.state.machine));
  if (!seen.transferring_input) return {"ContainerCreating", job + " is starting"};
  auto transferring = cat("HTCondor is transferring the input of ", job);
  if (self.pod().spec.job.inputs.empty()) return {"ContainerCreating", std::move(transferring)};
  return {"StagingIn", std::move(transferring), job_wait::staging_in};
}

std::string address_of_pod(const record& pod) {
  const auto& state = pod.progress.state;
  if (pod.spec.cluster_address.empty()) return pod.spec.own_network ? "" : state.address.str();
  const bool has_runner_started = state.at.attempt != 0;
  return has_runner_started ? pod.spec.cluster_address.str() : "";
}

/// As the runner last reported it.
container_status reported_status(const record& pod, const jobs::container_spec& container) {
  const auto& state = state_of(pod, container.index);
  container_status status{.spec = container,
                          .phase = state.now,
                          .reason = state.reason,
                          .message = state.message,
                          .started = state.started,
                          .last = state.previous,
                          .probes = state.probes,
                          .pulling = state.pulling,
                          .backs_off = state.backs_off,
                          .protects_submounts = state.protects_submounts,
                          .image_id = state.image_id};
  if (!state.edited_image.empty()) status.spec.image = state.edited_image;
  auto runs = state.runs;
  if (const auto* earlier = earlier_of(pod, container.index)) {
    runs += earlier->count;
    if (!status.last) status.last = earlier->end;
  }
  status.restarts = std::max(runs, 1U) - 1;
  return status;
}

container_status status_of_container(const job_fsm& self, const jobs::container_spec& container,
                                     const status_context& context) {
  const auto& pod = self.pod();
  const auto& state = state_of(pod, container.index);
  auto status = reported_status(pod, container);
  const bool has_own_ending = state.ended && !state.ended->interrupted;
  const bool was_stopped_for_good = state.ended && self.is_stopping_for_deletion();
  if (state.now == phase::terminated && (has_own_ending || was_stopped_for_good)) {
    status.end = state.ended;
    status.probes.ready = container.role == k8s::container_role::init && status.end->code == 0;
    return status;
  }

  const auto& snapshot = pod.progress.state;
  const bool is_evicted = snapshot.interrupted && !self.is_stopping_for_deletion();
  const bool job_runs_it =
      !snapshot.containers.empty() && !is_evicted && self.observed().status != job_status::suspended;
  if (const auto& failed = pod.progress.failed) {
    status.phase = phase::terminated;
    status.end = {.code = failed->code,
                  .reason = failed->reason,
                  .message = failed->message,
                  .started = state.started,
                  .finished = failed->time};
  } else if (is_presumed_running(self, context.now)) {
    status.phase = phase::running;
    status.started = self.observed().running_since;
    status.probes = {.started = !container.probed, .ready = !container.probed, .was_ready = true};
  } else if (!job_runs_it) {
    auto why = wait_of_the_job(self, context);
    status.phase = phase::waiting;
    status.reason = std::move(why.reason);
    status.waits_for = why.kind;
    status.pulling = false;
    status.backs_off = why.backs_off;
    status.message = join_messages(std::move(why.message), "; ", {self.unknown_reason(), context.disk_error});
  }
  if (status.phase == phase::waiting && has_own_ending) status.last = state.ended;
  if (status.phase != phase::waiting) status.pulling = status.backs_off = false;
  if (status.phase != phase::running) status.probes.started = status.probes.ready = false;
  if (container.probed && state.started != 0 && !status.end)
    status.probed_by = state.daemon_probes ? prober_place::daemon : prober_place::runner;
  return status;
}

/// It runs once, so an attempt that was interrupted has ended it too.
container_status status_of_ephemeral_container(const job_fsm& self, const jobs::container_spec& container,
                                               const status_context& context) {
  const auto& pod = self.pod();
  auto status = status_of_container(self, container, context);
  const auto& state = state_of(pod, container.index);
  if (const auto* const earlier = earlier_of(pod, container.index)) status.end = earlier->end;
  if (state.started != 0 && state.ended) status.end = state.ended;
  if (status.end) status.phase = phase::terminated;
  status.last.reset();
  status.restarts = 0;
  return status;
}

edit_status edit_status_of(const job_fsm& self) {
  const auto& pod = self.pod();
  const auto& state = pod.progress.state;
  const bool is_on_a_machine = state.updates && !state.containers.empty() && !state.interrupted;
  if (!is_on_a_machine) return {pod.takes_updates(), self.requests_its_needs() ? pod.fingerprint() : 0};
  const auto& updates = *state.updates;
  const auto fingerprint = updates.fingerprint != 0 ? updates.fingerprint : pod.spec.fingerprint;
  return {pod.takes_updates(), fingerprint, updates.resize, updates.resize_error, state.link_error};
}

}  // namespace

std::string_view name_of(pod_phase phase) {
  constexpr std::array names{"Pending", "Running", "Succeeded", "Failed"};
  return names.at(std::to_underlying(phase));
}

pod_status status_of(const job_fsm& pod, const status_context& context,
                     const std::vector<jobs::container_spec>& containers) {
  const auto& [spec, progress] = pod.pod();
  pod_status status{.uid = spec.uid,
                    .name = spec.name,
                    .namespace_name = spec.namespace_name,
                    .created = spec.created,
                    .job = progress.job,
                    .machine = progress.state.machine,
                    .machine_address = progress.state.address,
                    .pod_address = address_of_pod(pod.pod()),
                    .access_point = pod.pod().access_point(),
                    .phase = phase_of(pod, context.now),
                    .deleted = pod.is_deleted(),
                    .is_over = progress.settled || progress.state.done || progress.failed,
                    .stages_out = spec.job.stages_out(),
                    .spooled = pod.pod().is_spooled(),
                    .adopted = jobs::is_adopted(pod.pod()),
                    .restored = progress.state.restored,
                    .failure = progress.failed,
                    .notices = progress.state.notices,
                    .edits = edit_status_of(pod)};
  if (jobs::awaits_delivery(pod.pod())) {
    status.delivery = join_messages("the containers have succeeded, and their output is being uploaded", "; ",
                                    {pod.unknown_reason(), context.schedd_error});
  }
  status.presumed = status.phase == pod_phase::running && is_presumed_running(pod, context.now);
  if (status.presumed) status.notices.emplace_back("the job runs, and its containers' own states will come at its end");
  if (spec.recovered)
    status.notices.emplace_back("the data directory had no record of the pod, so each container shows the job's state");
  if (!pod.unknown_reason().empty() && !jobs::has_result(pod.pod())) status.notices.push_back(pod.unknown_reason());
  for (const auto& container : jobs::has_whole_spec(pod.pod()) ? spec.containers : containers)
    status.containers.push_back(status_of_container(pod, container, context));
  if (!progress.amended) return status;
  for (const auto& container : progress.amended->ephemeral_containers)
    status.ephemeral_containers.push_back(status_of_ephemeral_container(pod, container, context));
  return status;
}

pod_phase phase_of(const job_fsm& pod, timestamp now) {
  const auto& stored = pod.pod();
  if (stored.progress.failed) return pod_phase::failed;
  if (jobs::has_result(stored))
    return jobs::containers_have_succeeded(stored) ? pod_phase::succeeded : pod_phase::failed;
  if (jobs::awaits_delivery(stored)) return pod_phase::running;
  if (stored.progress.state.interrupted) return pod_phase::pending;

  const auto has_run = [&](const jobs::container_spec& container) {
    const auto& state = state_of(stored, container.index);
    return container.role == k8s::container_role::main && (state.started != 0 || state.ended || state.previous);
  };
  const bool runs = is_presumed_running(pod, now) || std::ranges::any_of(stored.spec.containers, has_run);
  return runs ? pod_phase::running : pod_phase::pending;
}

bool depends_on_context(const job_fsm& pod) {
  const auto& state = pod.pod().progress.state;
  return state.containers.empty() || state.interrupted || jobs::awaits_delivery(pod.pod());
}

std::string termination_message(const journal::termination& end) {
  return join_messages(end.message, ": ", {end.output});
}

std::string last_failure(const journal::probe_results& probes) {
  return join_messages(probes.failure, ": ", {probes.output});
}

std::optional<journal::run_id> choose_run(const record& pod, std::uint32_t container, bool previous) {
  const auto& state = state_of(pod, container);
  const bool launching = state.started == 0 && !state.ended;
  const bool backing_off = state.now == phase::waiting && state.ended;
  const std::uint32_t runs_back = launching || (previous && !backing_off) ? 1 : 0;
  if (state.runs > runs_back) return journal::run_id{pod.progress.state.at.attempt, container, state.runs - runs_back};
  if (const auto* earlier = earlier_of(pod, container)) return earlier->last;
  return std::nullopt;
}

const journal::termination* termination_of(const record& pod, const journal::run_id& run) {
  const auto* earlier = earlier_of(pod, run.container);
  if (earlier != nullptr && earlier->last == run) return &earlier->end;
  if (run.attempt != pod.progress.state.at.attempt) return nullptr;
  const auto& state = state_of(pod, run.container);
  if (run.run == state.runs && state.ended) return &*state.ended;
  if (run.run + 1 == state.runs && state.previous) return &*state.previous;
  return nullptr;
}

bool is_over(const job_fsm& pod, const journal::run_id& run) {
  const auto& progress = pod.pod().progress;
  const auto status = pod.observed().status;
  const bool off_machine = progress.state.interrupted && (status == job_status::idle || status == job_status::held);
  const bool has_a_successor =
      run.attempt < progress.state.at.attempt || run.run < state_of(pod.pod(), run.container).runs;
  return progress.settled || off_machine || has_a_successor || termination_of(pod.pod(), run) != nullptr;
}

}  // namespace interlink::pods
