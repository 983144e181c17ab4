#include "pods/outcome.hpp"

#include "condor/submit.hpp"
#include "pods/view.hpp"
#include "support/property.hpp"

using namespace interlink;
using namespace interlink::pods;
using journal::phase;
using kube::restart_policy;

namespace {

constexpr timestamp noon = 1'800'000'000 * one_second;

record pod_with(restart_policy restart, bool spooled = false) {
  return {.spec = {.restart = restart, .spooled = spooled, .containers = {{.name = "main"}}},
          .progress = {.job = "1.0"}};
}

journal::snapshot running(std::uint32_t attempt, std::uint32_t runs = 1) {
  return {.at = {attempt, runs}, .containers = {{.now = phase::running, .runs = runs, .started = noon}}};
}

journal::snapshot ended(std::uint32_t attempt, int code, bool interrupted) {
  const journal::ending end{.code = code, .interrupted = interrupted};
  return {.at = {attempt, 99},
          .containers = {{.now = phase::terminated, .runs = 1, .ended = end}},
          .interrupted = interrupted,
          .done = !interrupted};
}

container_view main_of(const record& pod) { return view_of(pod, pod.spec.containers[0], {}); }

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
           {{.status = held, .attempts = 1, .hold_code = 13}, "137 JobHeld", "137 JobHeld"},
           {{.status = held, .attempts = 1, .hold_code = 34, .hold_reason = "over its Memory"},
            "137 OOMKilled",
            "137 OOMKilled"},
           {{.status = completed, .attempts = 1, .exit_code = 0}, "137 RunnerDied", "137 RunnerDied"},
           {{.status = completed, .attempts = 1, .exit_signal = 11}, "139 RunnerDied", "139 RunnerDied"}}) {
    for (const auto& [policy, expected] :
         {std::pair(restart_policy::never, never), std::pair(restart_policy::always, always)}) {
      auto pod = pod_with(policy);
      absorb(pod, ::running(1), noon);
      observe(pod, job, noon);
      const auto view = main_of(pod);
      CHECK((view.end ? cat(view.end->code, " ", view.end->reason)
                      : (view.now == phase::running ? "running" : view.reason)) == expected);
    }
  }
}

TEST_CASE("restart counts and the last log carry over an eviction") {
  auto pod = pod_with(restart_policy::always);
  absorb(pod, running(1, 3), noon);
  absorb(pod, running(4), noon);
  CHECK(main_of(pod).restarts == 3);
  CHECK(main_of(pod).last.value().reason == "Evicted");
  CHECK(choose_run(pod, 0, true) == journal::run_id{1, 0, 3});
  CHECK(choose_run(pod, 0, false) == journal::run_id{4, 0, 1});
  CHECK_FALSE(absorb(pod, running(1, 5), noon));
}

TEST_CASE("a job leaves the queue only when nothing more is wanted of it") {
  using enum job_status;
  auto local = pod_with(restart_policy::never);
  auto spooled = pod_with(restart_policy::never, true);
  const job_ad finished{.status = completed, .attempts = 1, .staged = true};
  CHECK(dispose(spooled, finished, false, false, noon) == disposal::fetch);
  CHECK(dispose(spooled, finished, true, false, noon) == disposal::remove);
  for (auto* pod : {&local, &spooled}) absorb(*pod, ended(1, 0, false), noon);
  CHECK(dispose(spooled, finished, false, true, noon) == disposal::remove);
  CHECK(dispose(local, {.status = running, .attempts = 1}, false, false, noon) == disposal::keep);
  CHECK(dispose(local, {.status = idle, .attempts = 1}, false, false, noon) == disposal::remove);

  job_ad stopping{.status = removed, .attempts = 1, .on_machine = true, .staged = true, .entered = noon};
  CHECK(dispose(spooled, stopping, true, false, noon) == disposal::keep);
  CHECK(dispose(spooled, stopping, true, false, noon + (61 * one_second)) == disposal::force_out);
  stopping.on_machine = false;
  CHECK(dispose(spooled, stopping, false, false, noon) == disposal::fetch);
  CHECK(dispose(spooled, stopping, false, true, noon) == disposal::force_out);
}

TEST_CASE("whatever arrives in whatever order, only the pod's own exit 0 is a success, and a result never changes") {
  for_all([](const std::vector<std::uint16_t>& events) {
    auto pod = pod_with(*rc::gen::element(restart_policy::never, restart_policy::on_failure));
    const auto results =
        *rc::gen::container<std::vector<int>>(4, rc::gen::inRange(0, 3));  // by attempt: 0, 1, or interrupted
    std::optional<int> reported;
    for (const auto event : events) {
      const std::uint32_t attempt = 1 + (event / 4 % 3);
      if (event % 4 == 0) absorb(pod, running(attempt), noon);
      if (event % 4 == 1) absorb(pod, ended(attempt, results[attempt] % 2, results[attempt] == 2), noon);
      if (event % 4 > 1)
        observe(pod,
                {.status = static_cast<job_status>(1 + (event / 12 % 7)),
                 .attempts = attempt,
                 .hold_code = event % 4 - 1,
                 .exit_code = 0},
                noon);
      pod.progress = read_record(to_line(pod_spec{.uid = "u", .name = "n", .space = "s", .containers = {{}}}) +
                                 to_line(pod.progress))
                         .value()
                         .progress;

      const auto code = main_of(pod).end.transform([](const journal::ending& end) { return end.code; });
      RC_ASSERT(code.has_value() == has_result(pod));
      RC_ASSERT(!reported || code == reported);
      reported = code;
      RC_ASSERT((code == 0) == (phase_of(pod) == "Succeeded"));
      RC_ASSERT(code != 0 || results[pod.progress.state.at.attempt] == 0);
    }
  });
}
