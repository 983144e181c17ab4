#include "runner/lifecycle/pod_fsm.hpp"

#include "support/property.hpp"

using namespace interlink;
using k8s::container_role;
using k8s::restart_policy;
using lifecycle::action_type;

namespace {

/// A pod_fsm on a virtual clock. Containers are named by their place: 0, 1 and so on.
struct rehearsal {
  rehearsal(restart_policy restart, std::vector<plan::container> containers, int deadline = 0)
      : plan{.restart = restart,
             .grace_period = 30,
             .deadline = deadline * one_second,
             .containers = std::move(containers)} {}

  /// The actions, as in "launch 0, signal 1".
  std::string step() {
    constexpr std::array action_names{"launch",      "post_start", "start_probes", "pre_stop",
                                      "stop_probes", "signal",     "kill"};
    strings done;
    for (const auto& [type, index] : fsm.advance(now)) {
      if (type != action_type::stop_probes) done.push_back(cat(action_names.at(std::to_underlying(type)), " ", index));
    }
    return join(done, ", ");
  }
  std::string start(std::size_t index) {
    fsm.started(index, false, now);
    return step();
  }
  std::string exit(std::size_t index, int code) {
    fsm.exited(index, {.code = code}, now);
    return step();
  }
  /// Sleeps until the next wake, and says how long that was.
  std::string sleep() {
    const auto before = std::exchange(now, fsm.next_wake().value());
    return cat((now - before) / one_second, " s: ", step());
  }
  std::string interrupt() {
    fsm.interrupt(now);
    return step();
  }
  const journal::termination& end(std::size_t index) { return fsm.states()[index].ended.value(); }

  plan::pod_plan plan;
  lifecycle::pod_fsm fsm{plan};
  timestamp now = one_second;
};

}  // namespace

TEST_CASE("restarts back off, and ten good minutes start that over") {
  rehearsal pod(restart_policy::always, {{}});
  CHECK(pod.step() == "launch 0");
  CHECK(pod.exit(0, 1) == "launch 0");
  for (const int wait : {10, 20, 40, 80, 160, 300, 300}) {
    CHECK(pod.exit(0, 0).empty());
    CHECK(pod.fsm.states()[0].reason == "CrashLoopBackOff");
    CHECK(pod.sleep() == cat(wait, " s: launch 0"));
  }
  pod.start(0);
  pod.now += 601 * one_second;
  CHECK(pod.exit(0, 1) == "launch 0");
  CHECK(pod.fsm.states()[0].runs == 10);
}

TEST_CASE("the policy and the role decide what runs again") {
  using enum restart_policy;
  for (const auto& [policy, part, code, next] :
       std::vector<std::tuple<restart_policy, container_role, int, std::string>>{
           {never, container_role::init, 0, "launch 1"},
           {never, container_role::init, 1, ""},
           {on_failure, container_role::init, 1, "launch 0"},
           {always, container_role::init, 0, "launch 1"},
           {never, container_role::sidecar, 0, "launch 0"},
           {never, container_role::main, 1, ""},
           {on_failure, container_role::main, 0, ""},
           {on_failure, container_role::main, 1, "launch 0"}}) {
    rehearsal pod(policy, {{.role = part}, {}});
    pod.step();
    CHECK(pod.exit(0, code) == next);
  }
}

TEST_CASE("a restart rule comes before the container's policy") {
  const auto after = [](k8s::restart_rule rule, int code) {
    rehearsal pod(restart_policy::always, {{.restart = restart_policy::never, .restart_rules = {std::move(rule)}}});
    pod.step();
    return pod.exit(0, code);
  };
  CHECK(after({.exit_codes = {0, 42}}, 42) == "launch 0");
  CHECK(after({.exit_codes = {0, 42}}, 0) == "launch 0");
  CHECK(after({.exit_codes = {0, 42}}, 1).empty());
  CHECK(after({.exit_codes = {0}, .is_negated = true}, 1) == "launch 0");
  CHECK(after({.exit_codes = {0}, .is_negated = true}, 0).empty());
}

TEST_CASE("a container that is replaced starts again at once, whatever its policy, unless the pod is ending") {
  rehearsal pod(restart_policy::never, {{}});
  pod.step();
  for (int times = 0; times < 3; ++times) {
    pod.start(0);
    pod.fsm.replace(0, pod.now);
    CHECK(pod.step() == "signal 0");
    CHECK(pod.exit(0, 0) == "launch 0");
  }
  CHECK(pod.fsm.states()[0].previous.value().stopped_for == journal::failed_check::spec);
  pod.start(0);
  pod.fsm.replace(0, pod.now);
  pod.interrupt();
  CHECK(pod.exit(0, 0).empty());
  CHECK(pod.fsm.finished());
}

TEST_CASE("an ephemeral container starts beside an init container, runs once, and ends with the pod") {
  rehearsal pod(restart_policy::on_failure, {{.role = container_role::init}, {}});
  pod.step();
  for (const bool has_run : {true, false, false}) {
    pod.plan.containers.push_back({.role = container_role::ephemeral});
    pod.fsm.add_container(has_run);
  }
  CHECK(pod.step() == "launch 3, launch 4");
  CHECK(pod.exit(3, 1).empty());
  pod.start(4);
  CHECK(pod.exit(0, 0) == "launch 1");
  CHECK(pod.exit(1, 0) == "signal 4");
  pod.exit(4, 143);
  CHECK(pod.fsm.finished());
  CHECK(pod.fsm.exit_code() == 0);
}

TEST_CASE("a delete can give a longer grace period than the plan") {
  rehearsal pod(restart_policy::always, {{}});
  pod.step();
  pod.start(0);
  pod.fsm.interrupt(pod.now, 100);
  CHECK(pod.step() == "signal 0");
  CHECK(pod.interrupt().empty());
  CHECK(pod.sleep() == "100 s: kill 0");
}

TEST_CASE("a sidecar holds the next container until it has started, and stops after it") {
  const plan::container sidecar{
      .role = container_role::sidecar, .probes = {.startup = k8s::probe{}}, .pre_stop = k8s::handler{}};
  rehearsal pod(restart_policy::never, {sidecar, {.role = container_role::sidecar}, {}});
  CHECK(pod.step() == "launch 0");
  CHECK(pod.start(0) == "start_probes 0");
  pod.fsm.probed(0, {.started = true});
  CHECK(pod.step() == "launch 1");
  CHECK(pod.start(1) == "launch 2");
  pod.start(2);
  CHECK(pod.interrupt() == "pre_stop 0, signal 2");
  pod.fsm.pre_stop_done(0);
  CHECK(pod.exit(2, 0) == "signal 1");
  CHECK(pod.exit(1, 0) == "signal 0");
  CHECK(pod.sleep() == "30 s: kill 0");
  CHECK(pod.end(2).interrupted);
}

TEST_CASE("a preStop hook may use up the grace period, but two seconds remain") {
  rehearsal pod(restart_policy::on_failure,
                {{.probes = {.liveness = k8s::probe{.grace_period = 7}}, .pre_stop = k8s::handler{}}});
  pod.step();
  pod.start(0);
  pod.fsm.probe_failed(0, k8s::probe_kind::liveness, "refused", "", pod.now);
  CHECK(pod.step() == "pre_stop 0");
  CHECK(pod.sleep() == "7 s: signal 0");
  CHECK(pod.sleep() == "2 s: kill 0");
  CHECK(pod.exit(0, 0) == "launch 0");
  CHECK(pod.fsm.states()[0].previous.value().code == 143);
}

TEST_CASE("a shorter grace period cuts a hook short, but leaves the two seconds") {
  rehearsal pod(restart_policy::never, {{}, {.pre_stop = k8s::handler{}}});
  pod.step();
  pod.start(0);
  pod.start(1);
  CHECK(pod.interrupt() == "signal 0, pre_stop 1");
  pod.fsm.shorten_grace(pod.now + one_second, pod.now);
  CHECK(pod.sleep() == "1 s: signal 1");
  CHECK(pod.sleep() == "1 s: kill 0");
}

TEST_CASE("the deadline fails what runs, what backs off and what never started") {
  rehearsal pod(restart_policy::always, {{}, {.post_start = k8s::handler{}}, {}}, 6);
  CHECK(pod.step() == "launch 0, launch 1");
  CHECK(pod.start(1) == "post_start 1");
  pod.exit(0, 0);
  pod.exit(0, 0);
  CHECK(pod.sleep() == "5 s: signal 1");
  pod.exit(1, 0);
  for (const std::size_t index : {0, 1, 2})
    CHECK((pod.end(index).reason == "DeadlineExceeded" && pod.end(index).code != 0));
  CHECK((pod.fsm.finished() && !pod.fsm.interrupted()));
}

TEST_CASE("an eviction ends the pod for good, without its grace period") {
  rehearsal pod(restart_policy::always, {{}, {}});
  pod.step();
  pod.start(0);
  pod.start(1);
  pod.fsm.evict("too much", pod.now);
  CHECK(pod.step() == "signal 0, signal 1");
  CHECK(pod.exit(0, 0).empty());
  CHECK(pod.sleep() == "2 s: kill 1");
  pod.exit(1, 137);
  CHECK((pod.end(0).reason == "Evicted" && pod.end(0).message == "too much" && pod.end(0).code != 0));
  CHECK((pod.fsm.finished() && !pod.fsm.interrupted()));
}

TEST_CASE("a container that can never start fails the pod, whatever its restart policy") {
  rehearsal pod(restart_policy::always, {{}, {}});
  CHECK(pod.step() == "launch 0, launch 1");
  pod.start(1);
  pod.fsm.abandon(0, pod.now);
  CHECK(pod.exit(0, 128) == "signal 1");
  CHECK(pod.exit(1, 0).empty());
  CHECK((pod.fsm.finished() && pod.fsm.exit_code() == 128 && pod.end(1).code != 0));
}

TEST_CASE("a result stands if the job is stopped while only sidecars remain") {
  rehearsal pod(restart_policy::never, {{.role = container_role::sidecar}, {}});
  pod.step();
  pod.start(0);
  pod.fsm.exited(1, {}, pod.now);
  pod.interrupt();
  pod.exit(0, 143);
  CHECK((pod.fsm.finished() && !pod.fsm.interrupted() && pod.fsm.exit_code() == 0));
}

TEST_CASE("under any events the order holds, and a stopped pod ends within its grace period") {
  for_all([](const std::vector<std::uint16_t>& events) {
    std::vector<plan::container> containers(*rc::gen::inRange<std::size_t>(1, 6));
    const auto mains_from = *rc::gen::inRange<std::size_t>(0, containers.size());
    for (std::size_t index = 0; index < containers.size(); ++index) {
      auto& each = containers[index];
      each.role =
          index >= mains_from ? container_role::main : *rc::gen::element(container_role::init, container_role::sidecar);
      if (each.role != container_role::init) each.probes.liveness.emplace();
      if (each.role != container_role::init && *rc::gen::arbitrary<bool>())
        each.post_start = each.pre_stop = k8s::handler{};
    }
    rehearsal pod(*rc::gen::element(restart_policy::never, restart_policy::on_failure, restart_policy::always),
                  containers);
    const auto& states = pod.fsm.states();
    std::vector<int> progress(containers.size());  // 0 not running, 1 launched, 2 started
    const auto finish = [&](std::size_t index, int code) {
      progress[index] = 0;
      pod.fsm.exited(index, {.code = code}, pod.now);
    };
    const auto act = [&](bool stopped) {
      for (auto actions = pod.fsm.advance(pod.now); !actions.empty(); actions = pod.fsm.advance(pod.now)) {
        for (const auto& [type, index] : actions) {
          RC_ASSERT((type == action_type::launch) == (progress[index] == 0));
          if (type == action_type::kill) finish(index, 137);
          if (type != action_type::launch) continue;
          progress[index] = 1;
          RC_ASSERT(!stopped);
          RC_ASSERT(states[index].runs == 1U || pod.plan.restart != restart_policy::never ||
                    containers[index].role == container_role::sidecar);
          for (std::size_t before = 0; before < index; ++before) {
            RC_ASSERT(containers[before].role != container_role::init ||
                      (progress[before] == 0 && pod.end(before).code == 0));
          }
        }
      }
    };
    for (const auto event : events) {
      act(false);
      const auto index = event / 8 % containers.size();
      pod.now += event % 5 * one_second;
      if (progress[index] == 1 && event % 8 > 0) {
        progress[index] = 2;
        pod.fsm.started(index, false, pod.now);
      } else if (progress[index] > 0 && event % 8 < 4) {
        finish(index, event % 8 / 3);
      } else if (event % 8 < 7) {
        pod.fsm.post_start_done(index, event % 8 == 4 ? std::optional<std::string>("no") : std::nullopt, "", pod.now);
      } else {
        pod.fsm.probe_failed(index, k8s::probe_kind::liveness, "no", "", pod.now);
      }
    }
    const auto stopped_at = pod.now;
    pod.fsm.interrupt(pod.now);
    for (act(true); !pod.fsm.finished(); act(true)) pod.now = std::max(pod.now, pod.fsm.next_wake().value());
    RC_ASSERT(pod.now <= stopped_at + (32 * one_second));
    for (const auto& state : states) RC_ASSERT(state.now == journal::phase::terminated && state.ended.has_value());
  });
}

TEST_CASE("a container's own restart policy beats the pod's") {
  rehearsal once(restart_policy::on_failure, {{.restart = restart_policy::never}});
  once.step();
  once.start(0);
  CHECK(once.exit(0, 42).empty());
  CHECK((once.fsm.finished() && plan::runs_only_once(once.plan)));

  rehearsal again(restart_policy::never, {{.restart = restart_policy::on_failure}});
  again.step();
  again.start(0);
  CHECK(again.exit(0, 42) == "launch 0");
}
