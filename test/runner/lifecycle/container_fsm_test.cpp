#include "runner/lifecycle/container_fsm.hpp"

#include "support/property.hpp"

using namespace interlink;

namespace {

using lifecycle::blame;
using lifecycle::run_step;

/// One run of a pod's only container, on a virtual clock.
struct simulated_run {
  explicit simulated_run(plan::container spec = {.image = "app"})
      : plan{.memory_limit = 64 * k8s::mebibyte, .containers = {std::move(spec)}, .pull_timeout = 100} {}

  /// Lets the current step succeed. A launch is not for this.
  void succeed() {
    if (fsm.step() == run_step::reset_directory) return fsm.directory_reset({});
    if (fsm.step() == run_step::configure) return fsm.configured(plan.containers[0], now);
    if (fsm.step() == run_step::pull) return fsm.pulled({}, now);
    if (fsm.step() == run_step::prepare) return fsm.prepared(modes);
    if (fsm.step() != run_step::mark_job) throw std::logic_error("the run has passed that step");
    fsm.job_marked({});
  }
  void run_to(run_step step) {
    while (fsm.step() != step) succeed();
  }
  void fail_pull(fault kind = fault::unavailable) { fsm.pulled(fail("no route", kind), now); }
  /// Returns how long it slept.
  duration sleep() {
    const auto before = std::exchange(now, fsm.next_wake());
    fsm.advance(now, false);
    return now - before;
  }
  void respond(shim::response_type type, int code = 0, bool kernel_oom_killed = false) {
    fsm.launch_ended({.response = shim::response{.type = type, .code = code}, .kernel_oom_killed = kernel_oom_killed});
  }
  void exit_with(int code, bool kernel_oom_killed = false) {
    respond(shim::response_type::exited, code, kernel_oom_killed);
  }
  void start() {
    run_to(run_step::launch);
    REQUIRE(fsm.started());
  }
  [[nodiscard]] journal::termination end() const {
    REQUIRE(fsm.step() == run_step::done);
    return fsm.outcome("").termination;
  }
  [[nodiscard]] blame blamed() const { return fsm.outcome("").blamed; }

  plan::pod_plan plan;
  std::vector<lifecycle::launch_mode> modes = lifecycle::launch_modes(true, false);
  instant now;
  lifecycle::container_fsm fsm{plan, 0, 512};
};

}  // namespace

TEST_CASE("a run ends with its command's exit code, and remembers the mode that worked") {
  simulated_run run;
  run.start();
  CHECK(run.fsm.mode_notices().empty());
  run.exit_with(3);
  CHECK(run.end() == journal::termination{.code = 3});
  CHECK(run.fsm.working_mode() == run.modes.front());
}

TEST_CASE("a run in host mode pulls nothing, and has one try") {
  simulated_run run(plan::container{});
  run.run_to(run_step::configure);
  run.succeed();
  CHECK(run.fsm.step() == run_step::prepare);
  run.run_to(run_step::launch);
  run.fsm.launch_ended({.runtime_error = "no shim"});
  CHECK(run.end() == journal::termination{.code = 128, .reason = "StartError", .message = "no shim"});
  CHECK(run.blamed() == blame::container);
}

TEST_CASE("a failed pull backs off as under a kubelet, and fails the pod at the pull timeout") {
  simulated_run run;
  run.run_to(run_step::pull);
  for (const auto& [delay, slept] : {std::pair(10, 10s), {20, 20s}, {40, 40s}, {80, 30s}}) {
    run.fail_pull();
    CHECK(run.fsm.waiting().reason == "ErrImagePull");
    CHECK(run.sleep() == 6s);
    CHECK(run.fsm.waiting().reason == "ImagePullBackOff");
    CHECK(run.fsm.waiting().message == cat("back-off ", delay, "s: no route"));
    CHECK(run.sleep() == slept - 6s);
    CHECK(run.fsm.is_retry());
    run.run_to(run_step::pull);
  }
  run.fail_pull();
  CHECK(run.end().message == "gave up after 100 s (Job.ImagePullTimeoutSeconds): no route");
  CHECK(run.blamed() == blame::pod);
}

TEST_CASE("a new login ends the back-off of a pull, and nothing else does") {
  simulated_run run;
  run.run_to(run_step::pull);
  run.fail_pull();
  run.fsm.advance(run.now + 1s, false);
  CHECK(run.fsm.step() == run_step::back_off);
  run.fsm.advance(run.now + 1s, true);
  CHECK(run.fsm.step() == run_step::configure);
}

TEST_CASE("a new image ends the back-off of a pull, and has the whole pull timeout") {
  simulated_run run;
  run.run_to(run_step::pull);
  run.fail_pull();
  run.now += 500s;
  run.plan.containers[0].image = "mended";
  run.fsm.spec_changed();
  CHECK_FALSE(run.fsm.is_retry());
  run.run_to(run_step::pull);
  run.fail_pull();
  CHECK(run.fsm.step() == run_step::back_off);
}

TEST_CASE("an image that is replaced during its pull is not started") {
  simulated_run run;
  run.run_to(run_step::pull);
  run.plan.containers[0].image = "new";
  run.fsm.spec_changed();
  run.run_to(run_step::launch);
  CHECK(run.fsm.spec().image == "new");
}

TEST_CASE("a container waits for as long as its config has an error") {
  simulated_run run(plan::container{.image = "app", .config_error = "no Secret"});
  for (const auto delay : {1s, 2s, 4s, 8s, 10s, 10s}) {
    run.run_to(run_step::back_off);
    CHECK(run.fsm.waiting().reason == "CreateContainerConfigError");
    CHECK(run.sleep() == delay);
    run.now += 1h;
  }
  run.fsm.kill();
  CHECK(run.end().message == "no Secret");
}

TEST_CASE("an image that may not be pulled stays ErrImageNeverPull") {
  simulated_run run;
  run.run_to(run_step::pull);
  run.fail_pull(fault::not_found);
  CHECK(run.sleep() == 10s);
  CHECK(run.fsm.waiting().reason == "ErrImageNeverPull");
}

TEST_CASE("an image that can never be used is not pulled again") {
  simulated_run run;
  run.run_to(run_step::pull);
  run.fail_pull(fault::malformed);
  CHECK(run.end().reason == "ErrImagePull");
  CHECK(run.blamed() == blame::container);
}

TEST_CASE("a launch that fails falls back to the next mode, and says so") {
  simulated_run run;
  run.run_to(run_step::launch);
  run.fsm.launch_ended({.runtime_error = "no overlay"});
  REQUIRE(run.fsm.step() == run_step::launch);
  CHECK(run.fsm.mode_notices().back() == "the usual way to start failed: no overlay");
  run.exit_with(0);
  CHECK(lifecycle::launch_modes(true, false, run.fsm.working_mode()).front() == run.modes.at(1));
}

TEST_CASE("when every mode fails, the machine is blamed only if its runtime can start nothing") {
  for (const bool runtime_works : {true, false}) {
    simulated_run run;
    run.run_to(run_step::launch);
    for (std::size_t tried = 0; tried < run.modes.size(); ++tried)
      run.fsm.launch_ended({.runtime_error = cat("error ", tried)});
    REQUIRE(run.fsm.step() == run_step::check_runtime);
    run.fsm.runtime_checked(runtime_works);
    CHECK(run.end().message == "the runtime could not start app: error 0");
    CHECK(run.blamed() == (runtime_works ? blame::container : blame::machine));
  }
}

TEST_CASE("a protection that is missing is not evaded by another mode") {
  simulated_run run;
  run.run_to(run_step::launch);
  run.respond(shim::response_type::unprotected);
  CHECK(run.end().reason == "CreateContainerConfigError");
  CHECK(run.blamed() == blame::protection);
  CHECK_FALSE(run.fsm.working_mode());
}

TEST_CASE("a job that cannot be marked starts nothing, and fails the pod") {
  simulated_run run;
  run.run_to(run_step::mark_job);
  run.fsm.job_marked(fail("the schedd is away"));
  CHECK(run.end().reason == "StartError");
  CHECK(run.blamed() == blame::pod);
}

TEST_CASE("a run that is killed while its directory is reset pulls nothing") {
  simulated_run run;
  run.fsm.kill();
  run.succeed();
  CHECK(run.end().message == "stopped before it had started");
}

TEST_CASE("a run that is killed during its pull ends at once, whatever the pull brings later") {
  simulated_run run;
  run.run_to(run_step::pull);
  run.fsm.kill();
  run.fsm.pulled({}, run.now);
  CHECK(run.end().message == "stopped while its image was being fetched");
}

TEST_CASE("a run that is killed during its back-off keeps the pull's error") {
  simulated_run run;
  run.run_to(run_step::pull);
  run.fail_pull();
  run.fsm.kill();
  run.fsm.advance(run.now, true);
  CHECK(run.end() == journal::termination{.code = 128, .reason = "ErrImagePull", .message = "no route"});
}

TEST_CASE("a run that is killed while the job is marked launches nothing") {
  simulated_run run;
  run.run_to(run_step::mark_job);
  run.fsm.kill();
  run.succeed();
  CHECK(run.end().message == "the runtime could not start app: it was stopped");
}

TEST_CASE("a run that is killed during its launch tries no other mode, and blames no machine") {
  simulated_run run;
  run.run_to(run_step::launch);
  run.fsm.kill();
  run.fsm.launch_ended({.runtime_error = "killed"});
  CHECK(run.end().reason == "StartError");
  CHECK(run.blamed() == blame::container);
}

TEST_CASE("a start that crosses a kill is not announced") {
  simulated_run run;
  run.run_to(run_step::launch);
  run.fsm.kill();
  CHECK_FALSE(run.fsm.started());
  run.fsm.launch_ended({});
  CHECK(run.end() == journal::termination{.code = 137});
}

TEST_CASE("a run that is killed while the runtime is checked keeps the launch's error") {
  simulated_run run;
  run.modes.resize(1);
  run.run_to(run_step::launch);
  run.fsm.launch_ended({.runtime_error = "broken"});
  run.fsm.kill();
  run.fsm.runtime_checked(true);
  CHECK(run.end().message.ends_with("broken"));
}

TEST_CASE("a running container that is killed is not taken for the kernel's OOM kill") {
  simulated_run run;
  run.start();
  run.fsm.kill();
  run.exit_with(137, true);
  CHECK(run.end() == journal::termination{.code = 137});
}

TEST_CASE("an OOM kill names the limit that was passed") {
  simulated_run run(plan::container{.image = "app", .memory_limit = 32 * k8s::mebibyte});
  run.start();
  SECTION("the container's") {
    run.respond(shim::response_type::out_of_memory);
    CHECK(run.end().message.ends_with("the container used more than its memory limit of 32Mi"));
  }
  SECTION("that of its cgroup, though its shell has exited by itself") {
    run.fsm.launch_ended({.response = shim::response{.type = shim::response_type::exited, .code = 1},
                          .own_cgroups_oom = lifecycle::oom_cause::own_limit});
    CHECK(run.end().code == 137);
    CHECK(run.end().message.ends_with("the container used more than its memory limit of 32Mi"));
  }
  SECTION("the slot's, in a cgroup of its own") {
    run.fsm.launch_ended({.own_cgroups_oom = lifecycle::oom_cause::slot});
    CHECK(run.end().message.contains("its slot's 512Mi"));
  }
  SECTION("the pod's") {
    run.fsm.kill(lifecycle::kill_cause::pod_memory_limit);
    run.exit_with(137);
    CHECK(run.end().message.ends_with("the pod used more than its memory limit of 64Mi"));
  }
  SECTION("the slot's") {
    run.exit_with(137, true);
    CHECK(run.end().message.contains("its slot's 512Mi"));
  }
  CHECK(run.end().reason == "OOMKilled");
}

TEST_CASE("a shim that is killed at the container's limit before it responds is not tried in another mode") {
  simulated_run run;
  run.run_to(run_step::launch);
  run.fsm.launch_ended({.own_cgroups_oom = lifecycle::oom_cause::own_limit});
  CHECK(run.end().reason == "OOMKilled");
}

TEST_CASE("FallbackToLogsOnError takes the last 80 lines of a run that has failed") {
  std::string log;
  for (int line = 1; line <= 100; ++line) log += cat(line, "\n");
  for (const int code : {0, 1}) {
    simulated_run run(plan::container{.image = "app", .logs_as_message = true});
    run.start();
    run.exit_with(code);
    CHECK(run.fsm.outcome(log).termination.output == (code == 0 ? "" : log.substr(log.find("21\n"))));
  }
}

TEST_CASE("every run ends, starts its command at most once, and begins nothing after a kill") {
  for_all([] {
    const auto one_in = [](int count) { return *rc::gen::resize(100, rc::gen::inRange(0, count)) == 0; };
    const auto mostly_done = [&] { return one_in(8) ? result<>(fail("broken")) : result<>(); };
    simulated_run run(plan::container{.image = one_in(4) ? "" : "app"});
    auto& fsm = run.fsm;
    bool is_marked = false;
    bool has_succeeded = false;
    for (int steps = 0; fsm.step() != run_step::done; ++steps) {
      RC_ASSERT(steps < 200);
      const auto step = fsm.step();
      const bool begins_work = step == run_step::pull || step == run_step::back_off || step == run_step::launch;
      RC_ASSERT(!(begins_work && fsm.is_killed()));
      if (one_in(12)) fsm.kill();
      if (step == run_step::reset_directory) fsm.directory_reset(mostly_done());
      if (one_in(12)) fsm.spec_changed();
      if (step == run_step::configure)
        fsm.configured({.image = run.plan.containers[0].image, .config_error = one_in(4) ? "missing" : ""}, run.now);
      if (step == run_step::pull && one_in(2)) run.fail_pull();
      if (step == run_step::pull && fsm.step() == step) fsm.pulled(mostly_done(), run.now);
      if (step == run_step::back_off && fsm.step() == step) RC_ASSERT(run.sleep() >= 0s);
      if (step == run_step::prepare) fsm.prepared(mostly_done().transform([&] { return run.modes; }));
      if (step == run_step::check_runtime) fsm.runtime_checked(one_in(2));
      if (step == run_step::mark_job) {
        const auto mark = mostly_done();
        is_marked = mark.has_value();
        fsm.job_marked(mark);
      }
      if (step != run_step::launch) continue;
      RC_ASSERT(is_marked && !fsm.has_started());
      const bool starts = one_in(4);
      if (starts) fsm.started();
      has_succeeded = starts && one_in(2);
      if (has_succeeded) run.exit_with(0);
      if (!has_succeeded) fsm.launch_ended({.runtime_error = "gone"});
    }
    RC_ASSERT((fsm.outcome("").termination.code == 0) == has_succeeded);
    RC_ASSERT(!fsm.has_started() || run.blamed() == blame::container);
  });
}
