#include "daemon/jobs/state/progress.hpp"
#include "support/property.hpp"
#include "support/rehearsed_pod.hpp"

using namespace interlink;
using jobs::job_ad;
using k8s::restart_policy;
using enum jobs::job_status;

TEST_CASE("a job leaves the queue only when nothing more is wanted of it") {
  rehearsed_pod local(restart_policy::never);
  local.hear(rehearsed_pod::ended(1, 0, false));
  CHECK(local.see({.status = running, .attempts = 1}).empty());
  CHECK(local.see({.status = idle, .attempts = 1}).empty());  // the result is flushed first
  CHECK(local.see({.status = idle, .attempts = 1}) == "remove");

  rehearsed_pod spooled(restart_policy::never, true);
  job_ad stopping{.status = removed, .attempts = 1, .on_machine = true, .staged = true};
  CHECK(spooled.see(stopping).empty());
  stopping.on_machine = false;
  CHECK(spooled.see(stopping) == "fetch");
  CHECK(spooled.see(stopping) == "force out");
}

TEST_CASE("a deleted pod's runner hears of a shorter grace period, and its job is forced out only when overdue") {
  const job_ad stopping{.status = removed, .attempts = 1, .on_machine = true, .removed_by = jobs::remover::daemon};
  for (const auto& [grace, actions] : {std::pair(500, "remove"), std::pair(10, "shorten grace, remove")}) {
    rehearsed_pod pod({.spec = {.containers = {{}}, .job = {.grace_period = 120}}, .progress = {.job = "1.0"}});
    pod.dispatch(jobs::event::deleted{grace});
    CHECK(pod.see({.status = running, .attempts = 1}) == actions);
    pod.now += 179 * one_second;
    CHECK(pod.see(stopping).empty());
    pod.now += one_second;
    CHECK(pod.see(stopping) == "force out");
  }
}

TEST_CASE("a hold is waited out, unless it is plainly final") {
  const auto fails_after = [](int code, int subcode, timestamp seconds) {
    rehearsed_pod pod(restart_policy::never);
    pod.now += seconds * one_second;
    pod.see({.status = held, .hold_code = code, .hold_subcode = subcode});
    return jobs::has_result(pod.fsm.pod());
  };
  CHECK_FALSE(fails_after(26, 0, 599));
  CHECK(fails_after(26, 0, 600));
  CHECK_FALSE(fails_after(13, ECONNRESET, 0));
  CHECK(fails_after(13, ENOENT, 0));
  CHECK(fails_after(47, 0, 0));
  CHECK_FALSE(fails_after(1, 0, 1'000'000));
}

TEST_CASE("a job that was killed for its memory is released after a back-off, if the pod may restart") {
  rehearsed_pod pod(restart_policy::on_failure);
  const job_ad killed{.status = held, .attempts = 1, .hold_code = 34, .holds = 2, .hold_reason = "over its memory"};
  CHECK(pod.see(killed).empty());
  pod.now += 20 * one_second;
  CHECK(pod.see(killed) == "release");
}

TEST_CASE("a routed copy is never a stray, and its state is the pod's") {
  rehearsed_pod pod(restart_policy::never, true);
  const job_ad copy{.id = "2.0",
                    .status = running,
                    .copy_of = "1.0",
                    .state_attribute = journal::to_attribute(rehearsed_pod::running(1))};
  CHECK(pod.see(copy).empty());
  CHECK(pod.see({.status = idle, .routed = true}).empty());
  CHECK((journal::has_begun(pod.fsm.pod().progress.state) && !jobs::has_result(pod.fsm.pod())));
  CHECK(pod.fsm.running_job() == "2.0");
  CHECK(pod.see({.id = "3.0", .status = idle}) == "remove");
  CHECK_FALSE(jobs::next_removal_of_unwanted(copy, 0));
}

TEST_CASE("an input is fetched again unless the plugin's words are final") {
  const auto outcome = [](std::string_view words, int holds) {
    rehearsed_pod pod({.spec = {.containers = {{}}, .job = {.inputs = "https://h/a"}}, .progress = {.job = "1.0"}});
    pod.now += 100 * one_second;
    const auto reason = cat("Transfer input files failure: ", words, " ( URL file = https://h/a )");
    const auto actions =
        pod.see({.status = held, .attempts = 1, .hold_code = 13, .holds = holds, .hold_reason = reason});
    const auto& failed = pod.fsm.pod().progress.failed;
    return failed ? failed->reason.str() : actions;
  };
  CHECK(outcome("The requested URL returned error: 404", 1) == "StageInFailed");
  CHECK(outcome("Couldn't open file", 1) == "StageInFailed");
  CHECK(outcome("The requested URL returned error: 429", 1) == "release");
  CHECK(outcome("The requested URL returned error: 503", 4) == "release");
  CHECK(outcome("The requested URL returned error: 503", 5) == "StageInFailed");
}

TEST_CASE("a runner that knows nothing of staging does not make a success of a completed job") {
  rehearsed_pod pod({.spec = {.containers = {{}}, .job = {.output_remaps = "a=b"}}, .progress = {.job = "1.0"}});
  pod.hear(rehearsed_pod::ended(1, 0, false));
  CHECK_FALSE(jobs::has_result(pod.fsm.pod()));
  pod.see({.status = completed, .attempts = 1, .has_completed = true, .exit_code = 0});
  CHECK(pod.fsm.pod().progress.failed.has_value());
}

TEST_CASE("an attempt that has delivered the output makes up for those that lost it") {
  rehearsed_pod pod(
      {.spec = {.restart = restart_policy::on_failure, .containers = {{}}, .job = {.output_remaps = "a=b"}},
       .progress = {.job = "1.0"}});
  auto delivered = rehearsed_pod::ended(3, 0, false);
  delivered.done = true;
  delivered.output = journal::delivery::arrived;
  auto cut_short = rehearsed_pod::ended(1, 0, false);
  cut_short.done = false;
  const journal::snapshot pulling{.at = {2, 1}, .containers = {{}}};
  pod.fsm.step(jobs::event::journal_grew{{cut_short, pulling, delivered}}, 0);
  CHECK(jobs::has_result(pod.fsm.pod()));
  CHECK_FALSE(pod.fsm.pod().progress.failed);
}

TEST_CASE("a job that is released while its journal is fetched is not judged by its hold") {
  rehearsed_pod pod(restart_policy::on_failure, true);
  const job_ad overdue{.id = "1.0", .status = held, .attempts = 1, .hold_code = 26, .entered = 1, .as_of = pod.now};
  const auto actions = pod.fsm.step(jobs::event::job_seen{&overdue, 1}, pod.now);
  REQUIRE(actions.back().what == jobs::action::kind::fetch_journal);
  pod.see({.status = idle, .attempts = 1});
  pod.dispatch(jobs::event::journal_collected{});
  CHECK_FALSE(pod.fsm.pod().progress.failed);
}

TEST_CASE("a routed job's hold says nothing of containers that started after the query") {
  rehearsed_pod pod({.spec = {.containers = {{}}, .job = {.output_remaps = "a=b"}}, .progress = {.job = "1.0"}});
  pod.hear(rehearsed_pod::ended(2, 0, false));
  const job_ad hold{.status = held, .routed = true, .hold_code = 26};
  pod.now = rehearsed_pod::noon - one_second;
  pod.see(hold);
  CHECK_FALSE(pod.fsm.pod().progress.failed);
  pod.now = rehearsed_pod::noon + one_second;
  pod.see(hold);
  CHECK(pod.fsm.pod().progress.failed.has_value());
}

TEST_CASE("an exit code of 0 is a success where the runner has spoken and its journal may be a copy") {
  const job_ad exited{.status = completed, .attempts = 1, .has_completed = true, .exit_code = 0};
  const auto outcome = [](rehearsed_pod pod, bool was_heard, const job_ad& job) {
    if (was_heard) pod.hear(rehearsed_pod::running(1));
    pod.see(job);
    const auto& kept = pod.fsm.pod();
    if (kept.progress.failed) return kept.progress.failed->reason.str();
    return std::string(jobs::has_result(kept) && jobs::containers_have_succeeded(kept) ? "success" : "open");
  };
  CHECK(outcome(rehearsed_pod(restart_policy::never), true, exited) == "success");
  CHECK(outcome(rehearsed_pod(restart_policy::never), false, exited) == "RunnerDied");
  CHECK(outcome(rehearsed_pod(restart_policy::never, true), true, exited) == "RunnerDied");

  const jobs::record meshed{.spec = {.containers = {{}}, .in_mesh = true}, .progress = {.job = "1.0"}};
  CHECK(outcome(rehearsed_pod(meshed), true, exited) == "RunnerDied");

  auto failed = exited;
  failed.exit_code = 3;
  CHECK(outcome(rehearsed_pod(restart_policy::never), true, failed) == "RunnerDied");
}

TEST_CASE("a recovered pod keeps its job, and takes its result from the ad alone") {
  const jobs::record found{.spec = {.uid = "u", .name = "n", .namespace_name = "s", .recovered = true},
                           .progress = {.job = "1.0"}};
  rehearsed_pod pod(jobs::read_record(to_line(found.spec) + to_line(found.progress)).value());
  CHECK(pod.see({.status = running, .attempts = 1, .marked = true}).empty());
  pod.hear(rehearsed_pod::ended(1, 0, false));
  CHECK_FALSE(jobs::has_result(pod.fsm.pod()));
  CHECK(pod.see({.status = completed, .attempts = 1, .exit_code = 4}).empty());
  CHECK(pod.fsm.pod().progress.state.containers.at(0).ended.value().code == 4);
  pod.dispatch(jobs::event::deleted{});
  CHECK(pod.see({.status = completed, .attempts = 1, .exit_code = 4}) == "remove");

  CHECK(jobs::is_worth_recovering({.status = removed}));
  CHECK_FALSE(jobs::is_worth_recovering({.status = removed, .removed_by = jobs::remover::daemon}));
  CHECK_FALSE(jobs::is_worth_recovering({.status = running, .copy_of = "1.0"}));
}

TEST_CASE("a record that is older than its pod's move takes the job at the other access point") {
  const jobs::event::found_elsewhere moved{{"other", true}};
  rehearsed_pod waiting({.spec = {.containers = {{}}}});
  waiting.dispatch(jobs::event::query_ended{.query = 9, .complete = true});
  waiting.dispatch(moved);
  CHECK(waiting.see({.id = "7.0", .status = running, .attempts = 1, .staged = true}).empty());
  waiting.dispatch(jobs::event::looked_up{});
  CHECK(waiting.fsm.at() == jobs::stage::submitted);
  CHECK(waiting.fsm.pod().current_route() == moved.at);
  CHECK(waiting.fsm.running_job() == "7.0");

  rehearsed_pod submitted(restart_policy::never);
  submitted.dispatch(moved);
  CHECK(submitted.fsm.pod().access_point().empty());
}

TEST_CASE("a queued job's request follows a resize, and a running one's only grows, once its runner has agreed") {
  const auto resized_to = [](std::int64_t memory_mib) {
    rehearsed_pod pod({.spec = {.containers = {{.name = "main"}}, .job = {.needs = {1, 100}}, .fingerprint = 1},
                       .progress = {.job = "1.0"}});
    pod.dispatch(jobs::event::amended{{.fingerprint = 2, .needs = {1, memory_mib}}});
    return pod;
  };
  auto queued = resized_to(50);
  CHECK(queued.see({.status = jobs::job_status::idle}) == "resize");
  CHECK_FALSE(queued.fsm.requests_its_needs());
  CHECK(queued.see({.status = jobs::job_status::idle, .resized_to = jobs::job_size{1, 50}}).empty());
  CHECK(queued.fsm.requests_its_needs());

  for (const std::int64_t memory_mib : {50, 120}) {
    auto running = resized_to(memory_mib);
    const jobs::job_ad job{.status = jobs::job_status::running, .attempts = 1};
    CHECK(running.see(job).empty());
    auto agreed = rehearsed_pod::running(1);
    agreed.updates = {.fingerprint = 2};
    running.hear(agreed);
    CHECK(running.see(job) == (memory_mib > 100 ? "resize" : ""));
  }
}

TEST_CASE("a job is removed only when what is left of a longer grace period is what HTCondor allows for") {
  rehearsed_pod pod({.spec = {.containers = {{.name = "main"}}, .job = {.grace_period = 30}, .fingerprint = 1},
                     .progress = {.job = "1.0"}});
  const jobs::job_ad job{.status = jobs::job_status::running, .attempts = 1};
  auto state = rehearsed_pod::running(1);
  state.updates.emplace();
  pod.hear(state);
  pod.dispatch(jobs::event::deleted{100});
  CHECK(pod.see(job).empty());
  pod.now += 60 * one_second;

  SECTION("or at once if the runner has not heard of it") { CHECK(pod.see(job) == "remove"); }
  ++state.at.sequence;
  state.interrupted = true;
  pod.hear(state);
  CHECK(pod.see(job).empty());
  SECTION("when its time has come") {
    pod.now += 10 * one_second;
    CHECK(pod.see(job) == "remove");
  }
  SECTION("or at a second, shorter delete") {
    pod.dispatch(jobs::event::deleted{5});
    CHECK(pod.see(job) == "shorten grace, remove");
  }
}
