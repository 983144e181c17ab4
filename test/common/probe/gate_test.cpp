#include "common/probe/gate.hpp"

#include "support/property.hpp"

using namespace interlink;
using enum k8s::probe_kind;
using probe::grade;

namespace {

const instant zero = instant() + 1000h;

/// Makes the probe's next attempt at its time, on a virtual clock, and returns that time.
duration attempt(probe::gate& rules, k8s::probe_kind kind, grade result, duration takes = 1ms) {
  const auto due = rules.due(kind).value();
  rules.record(kind, {result, "why"}, due + takes);
  return due - zero;
}

k8s::probe any_probe() {
  return {.initial_delay = *rc::gen::inRange(0, 400),
          .period = *rc::gen::inRange(1, 30),
          .failure_threshold = *rc::gen::inRange(1, 5)};
}

}  // namespace

TEST_CASE("a startup probe waits 300 s, and holds the others until it passes") {
  probe::gate rules(
      {.startup = k8s::probe{.initial_delay = 300, .period = 7}, .readiness = k8s::probe{}, .liveness = k8s::probe{}},
      zero, zero);
  CHECK(attempt(rules, startup, grade::failure) == 301s);
  CHECK_FALSE((rules.due(readiness) || rules.due(liveness) || rules.probe_results().started));
  CHECK(attempt(rules, startup, grade::success) == 308s);
  CHECK((rules.probe_results().started && !rules.probe_results().ready && !rules.due(startup)));
  CHECK(attempt(rules, readiness, grade::success) == 308s + 1ms);
  CHECK(rules.probe_results().ready);
  CHECK(attempt(rules, liveness, grade::success) == 310s);
}

TEST_CASE("thresholds count equal results in a row, and errors count for nothing") {
  struct row {
    k8s::probe_kind kind;
    std::string_view results;
    bool ready;
    bool killed;
  };
  for (const auto& [kind, results, ready, killed] :
       {row{startup, "ffef", false, true}, row{startup, "ffs", true, false}, row{liveness, "ffsff", true, false},
        row{liveness, "sfeeff", true, true}, row{readiness, "sfs", false, false}, row{readiness, "sesff", true, false},
        row{readiness, "ssfff", false, false}}) {
    INFO(k8s::name_of(kind) << " " << results);
    k8s::probe_set probes;
    (kind == startup ? probes.startup : (kind == liveness ? probes.liveness : probes.readiness)) =
        k8s::probe{.success_threshold = kind == readiness ? 2 : 1};
    probe::gate rules(probes, zero, zero);
    for (const char letter : results)
      attempt(rules, kind, letter == 's' ? grade::success : (letter == 'f' ? grade::failure : grade::error));
    CHECK(rules.probe_results().ready == ready);
    CHECK(rules.fatal().has_value() == killed);
    CHECK(rules.probe_results().failure == cat(k8s::name_of(kind), " probe: why"));
  }
}

TEST_CASE("a slow attempt skips ticks, and a resumed gate neither starts over nor catches up") {
  const k8s::probe_set probes{.startup = k8s::probe{}, .readiness = k8s::probe{}, .liveness = k8s::probe{}};
  probe::gate rules(probes, zero, zero + 95s, {.started = true, .ready = true});
  CHECK((!rules.due(startup) && rules.probe_results().ready));
  CHECK(attempt(rules, liveness, grade::failure, 25s) == 100s);
  CHECK(attempt(rules, liveness, grade::success) == 130s);
}

TEST_CASE("whatever the results, the gate's order and thresholds hold") {
  for_all([](const std::vector<bool>& results) {
    const k8s::probe_set probes{any_probe(), any_probe(), any_probe()};
    probe::gate rules(probes, zero, zero);
    std::map<k8s::probe_kind, int> failures;
    duration last{};
    bool passed = false;
    for (const bool success : results) {
      const auto kind = std::ranges::min({startup, readiness, liveness}, {},
                                         [&](auto each) { return rules.due(each).value_or(instant::max()); });
      if (rules.fatal()) break;
      RC_ASSERT((kind == startup) != passed);
      const auto time = attempt(rules, kind, success ? grade::success : grade::failure, 0s);
      RC_ASSERT(time >= std::exchange(last, time) && time >= std::chrono::seconds(probes.of(kind)->initial_delay));
      passed = passed || success;
      failures[kind] = success ? 0 : failures[kind] + 1;
      RC_ASSERT(rules.fatal().has_value() ==
                (kind != readiness && failures[kind] == probes.of(kind)->failure_threshold));
      RC_ASSERT(rules.probe_results().started == passed && (passed || !rules.probe_results().ready));
    }
  });
}
