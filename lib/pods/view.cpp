#include "pods/view.hpp"

#include <algorithm>

#include "pods/outcome.hpp"

namespace interlink::pods {
namespace {

using journal::phase;

const journal::container_state& state_of(const record& pod, std::uint32_t index) {
  static const journal::container_state unheard;
  const auto& containers = pod.progress.state.containers;
  return index < containers.size() ? containers[index] : unheard;
}

const earlier_runs* earlier_of(const record& pod, std::uint32_t index) {
  const auto& earlier = pod.progress.earlier;
  return index < earlier.size() && earlier[index].count > 0 ? &earlier[index] : nullptr;
}

/// Why the job is not running the pod.
std::pair<std::string, std::string> job_wait(const record& pod, const surroundings& around) {
  const auto& job = pod.progress.job;
  const auto& state = pod.progress.state;
  const bool was_running = state.interrupted && journal::has_begun(state);
  if (job.empty() && !around.schedd_problem.empty()) {
    return {"ScheddUnavailable", cat("the job will be submitted when the schedd answers: ", around.schedd_problem)};
  }
  if (job.empty()) return {"Submitting", "waiting for the schedd to take the job"};
  if (!state.requeued.empty() && pod.status != job_status::held)
    return {"JobQueued", cat("job ", job, " went back to HTCondor's queue: ", state.requeued)};
  if (pod.status == job_status::held && !pod.progress.memory_kill.empty())
    return {"CrashLoopBackOff", cat("back-off before job ", job, " runs again: ", pod.progress.memory_kill)};
  if (pod.status == job_status::held) return {"JobHeld", cat("job ", job, " is on hold: ", pod.hold_reason)};
  if (pod.status == job_status::suspended) return {"JobSuspended", cat("HTCondor has suspended job ", job)};
  if (pod.status == job_status::idle || (pod.status == job_status::unknown && !was_running)) {
    const auto& why =
        around.schedd_problem.empty() ? around.idle_reason : cat("the schedd does not answer: ", around.schedd_problem);
    return {"JobQueued", cat("job ", job, was_running ? " was evicted and" : "", " waits in HTCondor's queue",
                             why.empty() ? "" : ": ", why, pod.vacate_reason.empty() ? "" : "; its last start ended: ", pod.vacate_reason)};
  }
  if (was_running) return {"JobInterrupted", cat("HTCondor has stopped job ", job, " on ", pod.progress.state.machine)};
  return {"ContainerCreating", cat("job ", job, " is starting")};
}

std::string words_of(const journal::ending& end) {
  return cat(end.message, end.message.empty() || end.output.empty() ? "" : ": ", end.output);
}

std::string terminated_json(const journal::ending& end) {
  const auto message = words_of(end);
  return cat(R"({"terminated":{"exitCode":)", end.code, R"(,"reason":)", json_string(end.reason),
             message.empty() ? "" : R"(,"message":)" + json_string(message), R"(,"startedAt":")",
             format_time(end.started != 0 ? end.started : end.finished), R"(","finishedAt":")",
             format_time(end.finished), "\"}}");
}

std::string state_json(const container_view& view) {
  if (view.end) return terminated_json(*view.end);
  if (view.now == phase::running) return cat(R"({"running":{"startedAt":")", format_time(view.started), "\"}}");
  return cat(R"({"waiting":{"reason":)", json_string(view.reason), R"(,"message":)", json_string(view.message), "}}");
}

std::string_view boolean(bool value) { return value ? "true" : "false"; }

std::string last_failure(const journal::verdicts& probes) {
  return cat(probes.failure, probes.output.empty() ? "" : ": ", probes.output);
}

}  // namespace

container_view view_of(const record& pod, const container_spec& container, const surroundings& around) {
  const auto& state = state_of(pod, container.index);
  const auto* earlier = earlier_of(pod, container.index);
  container_view view{.spec = &container,
                      .now = state.now,
                      .reason = state.reason,
                      .message = state.message,
                      .started = state.started,
                      .last = state.previous,
                      .probes = state.probes,
                      .daemon_probes = state.daemon_probes};
  if (!view.last && earlier != nullptr) view.last = earlier->end;
  view.restarts = std::max(state.runs + (earlier != nullptr ? earlier->count : 0), 1U) - 1;

  const auto& snapshot = pod.progress.state;
  if (state.now == phase::terminated && state.ended && !state.ended->interrupted) {
    view.end = state.ended;
    view.probes.ready = container.part == kube::role::init && view.end->code == 0;
    return view;
  }
  if (const auto& failed = pod.progress.failed) {
    view.now = phase::terminated;
    view.end = {.code = failed->code,
                .reason = failed->reason,
                .message = failed->message,
                .started = state.started,
                .finished = failed->time};
  } else if (snapshot.containers.empty() || snapshot.interrupted || pod.status == job_status::suspended) {
    view.now = phase::waiting;
    std::tie(view.reason, view.message) = job_wait(pod, around);
  } else if (state.now == phase::running && around.waiting_until_ready && container.part == kube::role::main &&
             !state.probes.was_ready) {
    view.now = phase::waiting;
    view.reason = "NotYetReady";
    view.message = cat("the container runs, but has not been ready yet", state.probes.failure.empty() ? "" : ": ",
                       last_failure(state.probes));
  }
  if (view.now == phase::waiting && state.ended && !state.ended->interrupted) view.last = state.ended;
  if (view.now != phase::running) view.probes.started = view.probes.ready = false;
  return view;
}

std::string status_json(const record& pod, const surroundings& around) {
  std::string mains;
  std::string inits;
  for (const auto& container : pod.spec.containers) {
    // interLink would keep the pod Pending while a sidecar runs, and fail it when one is stopped.
    if (container.part == kube::role::sidecar) continue;
    auto view = view_of(pod, container, around);
    // A running container has no message, so the notices stand where `kubectl describe` shows its last state.
    const auto notices = join(pod.progress.state.notices, "; ");
    for (auto* end : {&view.end, &view.last}) {
      const bool has_room = *end && ((*end)->output.empty() || (*end)->code != 0);
      if (has_room && !notices.empty()) (*end)->message += cat((*end)->message.empty() ? "" : "; ", notices);
    }
    const auto no_last = notices.empty() ? "{}" : cat(R"({"waiting":{"reason":"SettingsNotKept","message":)", json_string(notices), "}}");
    auto& list = container.part == kube::role::main ? mains : inits;
    list += cat(list.empty() ? "" : ",", R"({"name":)", json_string(container.name), R"(,"state":)", state_json(view),
                R"(,"lastState":)", view.last ? terminated_json(*view.last) : no_last, R"(,"ready":)",
                boolean(view.probes.ready), R"(,"started":)", boolean(view.probes.started), R"(,"restartCount":)",
                view.restarts, R"(,"image":)", json_string(container.image), R"(,"imageID":""})");
  }
  return cat(R"({"name":)", json_string(pod.spec.name), R"(,"UID":)", json_string(pod.spec.uid), R"(,"namespace":)",
             json_string(pod.spec.space), R"(,"JID":)", json_string(pod.progress.job), R"(,"containers":[)", mains,
             R"(],"initContainers":[)", inits, "]}");
}

std::string_view phase_of(const record& pod) {
  const auto& state = pod.progress.state;
  if (pod.progress.failed) return "Failed";
  const auto failed = [](const journal::container_state& each) { return !each.ended || each.ended->code != 0; };
  bool success = !pod.adopted() || !failed(state_of(pod, 0));
  bool running = pod.adopted() && !state.containers.empty();
  for (const auto& container : pod.spec.containers) {
    const auto& each = state_of(pod, container.index);
    success = success && (container.part == kube::role::sidecar || !failed(each));
    running = running || (container.part == kube::role::main && (each.started != 0 || each.ended || each.previous));
  }
  if (has_result(pod)) return success ? "Succeeded" : "Failed";
  return running && !state.interrupted ? "Running" : "Pending";
}

std::string summary_json(const record& pod, const surroundings& around, bool deleted) {
  constexpr std::array roles{"main", "init", "sidecar"};
  constexpr std::array phases{"waiting", "running", "terminated"};
  const std::vector<container_spec> stand_in{{.name = "job"}};
  std::string containers;
  std::string cause;  // of the first container that has something to explain
  for (const auto& container : pod.adopted() ? stand_in : pod.spec.containers) {
    const auto view = view_of(pod, container, around);
    const auto words = cat(R"("reason":)", json_string(view.end ? view.end->reason : view.reason), R"(,"message":)",
                           json_string(view.end ? words_of(*view.end) : view.message));
    const bool troubled =
        view.end ? view.end->code != 0 && container.part != kube::role::sidecar : view.now == phase::waiting;
    if (troubled && cause.empty()) cause = words;
    containers += cat(
        containers.empty() ? "" : ",", R"({"name":)", json_string(container.name), R"(,"role":")",
        roles.at(std::to_underlying(container.part)), R"(","state":")", phases.at(std::to_underlying(view.now)), "\",",
        words, view.end ? cat(R"(,"exitCode":)", view.end->code) : "", R"(,"restarts":)", view.restarts,
        R"(,"started":)", boolean(view.probes.started), R"(,"ready":)", boolean(view.probes.ready), R"(,"probedBy":")",
        !container.probed || view.started == 0 || view.end ? "" : (view.daemon_probes ? "daemon" : "runner"),
        R"(","lastProbeFailure":)", json_string(last_failure(view.probes)), "}");
  }
  return cat(R"({"uid":)", json_string(pod.spec.uid), R"(,"name":)", json_string(pod.spec.name), R"(,"namespace":)",
             json_string(pod.spec.space), R"(,"job":)", json_string(pod.progress.job), R"(,"machine":)",
             json_string(pod.progress.state.machine), R"(,"state":")", deleted ? "Deleting" : phase_of(pod), "\",",
             cause.empty() ? R"("reason":"","message":"")" : cause, R"(,"notices":)", to_text(json::array(pod.progress.state.notices.begin(), pod.progress.state.notices.end())), R"(,"containers":[)", containers, "]}");
}

std::optional<journal::run_id> choose_run(const record& pod, std::uint32_t container, bool previous) {
  const auto& state = state_of(pod, container);
  const bool launching = state.started == 0 && !state.ended;
  const bool backing_off = state.now == phase::waiting && state.ended;
  const bool one_back = launching || (previous && !backing_off);
  if (state.runs > (one_back ? 1U : 0U))
    return journal::run_id{pod.progress.state.at.attempt, container, state.runs - (one_back ? 1 : 0)};
  if (const auto* earlier = earlier_of(pod, container)) return earlier->last;
  return std::nullopt;
}

const journal::ending* ending_of(const record& pod, const journal::run_id& run) {
  if (const auto* earlier = earlier_of(pod, run.container); earlier != nullptr && earlier->last == run)
    return &earlier->end;
  const auto& state = state_of(pod, run.container);
  if (run.attempt != pod.progress.state.at.attempt) return nullptr;
  if (run.run == state.runs && state.ended) return &*state.ended;
  return run.run + 1 == state.runs && state.previous ? &*state.previous : nullptr;
}

bool is_over(const record& pod, const journal::run_id& run) {
  const auto& state = pod.progress.state;
  const bool off_machine = state.interrupted && (pod.status == job_status::idle || pod.status == job_status::held);
  return pod.progress.settled || off_machine || run.attempt < state.at.attempt ||
         run.run < state_of(pod, run.container).runs || ending_of(pod, run) != nullptr;
}

}  // namespace interlink::pods
