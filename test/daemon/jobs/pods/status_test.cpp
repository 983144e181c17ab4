#include "daemon/jobs/pods/status.hpp"

#include <fcntl.h>

#include "daemon/jobs/journals/journal_file.hpp"
#include "daemon/jobs/state/progress.hpp"
#include "support/property.hpp"
#include "support/rehearsed_pod.hpp"
#include "support/scratch.hpp"

using namespace interlink;
using jobs::job_ad;
using jobs::job_status;
using journal::phase;
using k8s::restart_policy;

namespace {

pods::container_status main_of(const rehearsed_pod& pod) {
  return pods::status_of(pod.fsm, {.now = pod.now}).containers.at(0);
}

std::string state_of(const rehearsed_pod& pod) {
  const auto main = main_of(pod);
  if (main.end) return cat(main.end->code, " ", main.end->reason);
  return main.phase == phase::running ? "running" : main.reason;
}

}  // namespace

TEST_CASE("every outcome of a running job has a truthful state") {
  struct row {
    job_ad job;
    std::string never;
    std::string always;
  };
  using enum job_status;
  for (const auto& [job, never, always] : std::vector<row>{
           {{.status = running, .attempts = 1}, "running", "running"},
           {{.status = idle, .attempts = 0}, "running", "running"},
           {{.status = idle, .attempts = 1}, "137 Evicted", "JobQueued"},
           {{.status = running, .attempts = 2}, "running", "running"},
           {{.status = suspended, .attempts = 1}, "JobSuspended", "JobSuspended"},
           {{.status = removed, .attempts = 1}, "137 JobRemoved", "137 JobRemoved"},
           {{.status = held, .attempts = 1, .hold_code = 1}, "137 Evicted", "JobHeld"},
           {{.status = held, .attempts = 1, .hold_code = 26}, "137 JobHeld", "JobHeld"},
           {{.status = held, .attempts = 1, .hold_code = 13, .hold_subcode = ENOENT}, "137 JobHeld", "137 JobHeld"},
           {{.status = held, .attempts = 1, .hold_code = 34, .hold_reason = "over its Memory"},
            "137 OOMKilled",
            "CrashLoopBackOff"},
           {{.status = completed, .attempts = 1, .exit_code = 0}, "137 RunnerDied", "137 RunnerDied"},
           {{.status = completed, .attempts = 1, .exit_signal = 11}, "139 RunnerDied", "139 RunnerDied"}}) {
    for (const auto& [policy, expected] :
         {std::pair(restart_policy::never, never), std::pair(restart_policy::always, always)}) {
      rehearsed_pod pod(policy);
      pod.hear(rehearsed_pod::running(1));
      pod.see(job);
      CHECK(state_of(pod) == expected);
    }
  }
}

TEST_CASE("restart counts and the last log carry over an eviction") {
  rehearsed_pod pod(restart_policy::always);
  pod.hear(rehearsed_pod::running(1, 3));
  pod.hear({.at = {2, 1}, .containers = {{.runs = 1}}});  // it waited for its image, and never ran
  pod.hear(rehearsed_pod::running(4));
  pod.hear(rehearsed_pod::running(1, 5));
  CHECK(main_of(pod).restarts == 3);
  CHECK(main_of(pod).last.value().reason == "Evicted");
  CHECK(pods::choose_run(pod.fsm.pod(), 0, true) == journal::run_id{1, 0, 3});
  CHECK(pods::choose_run(pod.fsm.pod(), 0, false) == journal::run_id{4, 0, 1});
}

TEST_CASE("a pod whose job runs out of reach is taken to run, and says so") {
  rehearsed_pod pod(restart_policy::never, true);
  pod.see({.status = job_status::running, .routed = true});
  CHECK(state_of(pod) == "ContainerCreating");
  pod.now += 5 * one_second;
  const auto status = pods::status_of(pod.fsm, {.now = pod.now});
  CHECK((state_of(pod) == "running" && status.phase == pods::pod_phase::running && status.notices.size() == 1));
}

TEST_CASE("what cannot be told shows in the status") {
  rehearsed_pod pod(restart_policy::never);
  pod.dispatch(jobs::event::journal_grew{.error_message = "Permission denied"});
  CHECK(main_of(pod).message.contains("Permission denied"));
  pod.hear(rehearsed_pod::running(1));
  CHECK(pods::status_of(pod.fsm, {}).notices.empty());
}

TEST_CASE("whatever arrives in whatever order, only the pod's own exit 0 is a success, and a result never changes") {
  for_all([](const std::vector<std::uint16_t>& events) {
    rehearsed_pod pod(*rc::gen::element(restart_policy::never, restart_policy::on_failure));
    // By attempt: 0, 1, or interrupted.
    const auto results = *rc::gen::container<std::vector<int>>(4, rc::gen::inRange(0, 3));
    std::optional<int> reported;
    for (const auto event : events) {
      const std::uint32_t attempt = 1 + (event / 4 % 3);
      if (event % 4 == 0) pod.hear(rehearsed_pod::running(attempt));
      if (event % 4 == 1) pod.hear(rehearsed_pod::ended(attempt, results[attempt] % 2, results[attempt] == 2));
      if (event % 4 > 1)
        pod.see({.status = static_cast<job_status>(1 + (event / 12 % 7)),
                 .attempts = attempt,
                 .hold_code = event % 4 - 1,
                 .exit_code = 0});
      auto stored = pod.fsm.pod();
      stored.spec.uid = stored.spec.name = stored.spec.namespace_name = "a";
      pod = rehearsed_pod(jobs::read_record(to_line(stored.spec) + to_line(stored.progress)).value());

      const auto code = main_of(pod).end.transform([](const journal::termination& end) { return end.code; });
      RC_ASSERT(code.has_value() == jobs::has_result(pod.fsm.pod()));
      RC_ASSERT(!reported || code == reported);
      reported = code;
      RC_ASSERT((code == 0) == (pods::phase_of(pod.fsm, pod.now) == pods::pod_phase::succeeded));
      RC_ASSERT(code != 0 || results[pod.fsm.pod().progress.state.at.attempt] == 0);
    }
  });
}

TEST_CASE("the logs of a data directory of format 1 open whole") {
  const auto pod = jobs::read_record(source_file("test/formats/1/pods/running/record")).value();
  const auto file = io::open(SOURCE_DIRECTORY "/test/formats/1/journals/running", O_RDONLY).value();
  const auto state = journal::latest_snapshot(journals::source_of(file), 0, file.size()).value();
  CHECK((state.at.attempt == 2 && state.containers.back().now == journal::phase::running));
  const auto previous = pods::choose_run(pod, 1, true).value();
  std::string log;
  journal::forward_reader lines(journals::source_of(file), 0);
  while (const auto line = lines.next())
    log += journal::log_record(*line, previous).value_or(journal::record{}).payload;
  CHECK(log == "serving\n");
}
