#include "daemon/jobs/state/adoption.hpp"

#include "daemon/jobs/state/progress.hpp"
#include "support/property.hpp"
#include "support/rehearsed_pod.hpp"

using namespace interlink;

namespace {

/// As earlier releases stored a job of the Python plugin: no containers, no restart policy and no grace period.
jobs::record stored_python_job(std::string_view progress) {
  constexpr std::string_view spec = R"({"version":1,"uid":"u","name":"n","space":"unknown","created":5,)"
                                    R"("job":{"needs":{}},"adopted_from":"n-u/n-u.jid"})";
  return jobs::read_record(cat("\n", spec, "\n", progress)).value();
}

}  // namespace

TEST_CASE("an adopted record of an earlier release opens whole, and is stored as it was read") {
  const auto pod = stored_python_job(R"({"job":"1.0"})");
  CHECK((jobs::is_adopted(pod) && pod.spec.adopted_from == "n-u/n-u.jid" && pod.spec.created == 5));
  CHECK(pod.progress.job == "1.0");
  CHECK_FALSE(jobs::has_result(pod));
  const auto lines = to_line(pod.spec) + to_line(pod.progress);
  const auto again = jobs::read_record(lines).value();
  CHECK(to_line(again.spec) + to_line(again.progress) == lines);
}

TEST_CASE("an adopted job outlasts an eviction, and its exit is the pod's result") {
  using enum jobs::job_status;
  rehearsed_pod pod(stored_python_job(R"({"job":"1.0"})"));
  CHECK(pod.see({.status = running, .attempts = 1}).empty());
  CHECK(pod.see({.status = idle, .attempts = 1}).empty());
  CHECK_FALSE(jobs::has_result(pod.fsm.pod()));
  CHECK(pod.see({.status = completed, .attempts = 2, .exit_code = 0}).empty());
  CHECK((jobs::has_result(pod.fsm.pod()) && jobs::containers_have_succeeded(pod.fsm.pod())));
}

TEST_CASE("a settled record of the Python plugin keeps its result, and its delete still removes the job") {
  const jobs::job_ad killed{.status = jobs::job_status::completed, .exit_signal = 9};
  const jobs::pod_progress progress{.job = "1.0", .state = jobs::snapshot_from_ad(killed, 7), .settled = true};
  rehearsed_pod pod(stored_python_job(trim(to_line(progress))));
  CHECK(jobs::has_result(pod.fsm.pod()));
  CHECK(pod.fsm.pod().progress.state.containers.at(0).ended.value().code == 137);
  CHECK(pod.see(killed).empty());
  pod.dispatch(jobs::event::deleted{});
  CHECK(pod.see(killed) == "remove");
}
