#include "daemon/frontends/kubelet/pods/tokens.hpp"
#include "support/property.hpp"
#include "support/scratch.hpp"
#include "support/whole_pod.hpp"

using namespace interlink;

namespace {

constexpr auto odd_noon = rehearsed_pod::noon;

json::value sample_pod() { return parse_json(source_file("test/fuzz/pod.seed")).value(); }

kubelet::bound_pod bound_pod_of(const json::value& object) { return kubelet::read_bound_pod(field(object, "")); }

json::value published(const json::value& object, const pods::pod_status& status) {
  const auto pod = bound_pod_of(object);
  return kubelet::to_json(kubelet::status_to_publish(pod, pod.published, status, "us", odd_noon));
}

void collect_places(json::value& value, std::vector<json::value*>& places) {
  places.push_back(&value);
  if (value.is_object()) {
    for (auto& member : value.get_object()) collect_places(member.value(), places);
  }
  if (value.is_array()) {
    for (auto& item : value.get_array()) collect_places(item, places);
  }
}

/// Nothing, or another value of the same type, which is all that the API server lets through.
json::value any_value_like(const json::value& value) {
  if (value.is_null() || *rc::gen::inRange(0, 4) == 0) return nullptr;
  if (value.is_object()) return json::object();
  if (value.is_bool()) return !value.get_bool();
  if (value.is_number()) return *rc::gen::element<std::int64_t>(0, -1, 1, 65536, INT32_MAX, INT32_MIN);
  if (value.is_string()) {
    return json::string(*rc::gen::element<std::string>("", "main", "Never", "Always", "../x", "a\nb", "$(", "9e99",
                                                       "host", std::string(5000, 'x')));
  }
  if (!value.is_array() || value.get_array().empty()) return json::array();
  return json::array(*rc::gen::element<std::size_t>(0, 2, 70), value.get_array().front());
}

void change_somewhere(json::value& part) {
  std::vector<json::value*> places;
  collect_places(part, places);
  auto* const place = *rc::gen::elementOf(places);
  *place = any_value_like(*place);
}

}  // namespace

TEST_CASE("any pod that the API server accepts gets a status in every phase") {
  const auto sample = sample_pod();
  REQUIRE(whole_pod::take_through_every_phase(sample));
  for_all(
      [&] {
        auto pod = sample;
        for (int changes = *rc::gen::inRange(1, 5); changes > 0; --changes) {
          const auto* const part = *rc::gen::element<const char*>("/spec", "/spec", "/status", "/metadata/annotations",
                                                                  "/metadata/ownerReferences");
          change_somewhere(pod.at_pointer(part));
        }
        if (pod.at("status").is_object())
          pod.at("status").as_object()["phase"] =
              *rc::gen::element<const char*>("Pending", "Running", "Succeeded", "Failed");
        if (*rc::gen::arbitrary<bool>()) pod.at("metadata").as_object()["deletionTimestamp"] = format_time(odd_noon);
        whole_pod::take_through_every_phase(pod);
      },
      150);
}

TEST_CASE("an empty job annotation is no job") {
  auto pod = sample_pod();
  pod.at("metadata").at("annotations") = json::object{{kubelet::job_annotation, ""}};
  CHECK_FALSE(bound_pod_of(pod).has_job);
  const auto status = kubelet::final_status(bound_pod_of(pod), nullptr, "deleted", odd_noon);
  CHECK(published(pod, status).at("phase") == "Failed");
}

TEST_CASE("a pod past a bound is still known, can be deleted, and says what could not be read") {
  for (const std::string list : {"/spec/readinessGates", "/spec/containers", "/status/conditions"}) {
    INFO(list);
    auto object = sample_pod();
    object.at_pointer(list) = json::array(66000, json::object());
    object.at("metadata").as_object()["deletionTimestamp"] = format_time(odd_noon);
    const auto pod = bound_pod_of(object);
    CHECK((pod.uid == "u-1" && pod.controller == "c-1"));
    CHECK(kubelet::next_step(pod, {.instance = "us", .has_record = true}) == kubelet::step::stop);
    const auto message = std::string(published(object, {}).at("message").as_string());
    CHECK(message.contains(split(list, "/").back()));
  }
}

TEST_CASE("a container leaves its terminated state only if its own restartPolicy allows that") {
  const auto goes_back = [](const char* of_the_pod, const json::value& own, int code) {
    auto pod = sample_pod();
    pod.at_pointer("/spec/restartPolicy") = of_the_pod;
    pod.at_pointer("/spec/containers/0/restartPolicy") = own;
    pod.at_pointer("/status/containerStatuses/0/state") =
        json::object{{"terminated", json::object{{"exitCode", code}}}};
    const auto status = published(pod, kubelet::waiting_status(bound_pod_of(pod), "JobQueued", ""));
    return status.at_pointer("/containerStatuses/0/state").as_object().contains("waiting");
  };
  CHECK((goes_back("Always", nullptr, 0) && goes_back("Never", "Always", 0) && goes_back("Never", "OnFailure", 1)));
  CHECK((!goes_back("Never", nullptr, 1) && !goes_back("Always", "Never", 1) && !goes_back("Always", "OnFailure", 0)));
}

TEST_CASE("after a lost data directory, a container with restartPolicy Never keeps its pod from running again") {
  auto pod = sample_pod();
  CHECK(kubelet::next_step(bound_pod_of(pod), {.instance = "new"}) == kubelet::step::start);
  pod.at_pointer("/spec/containers/0/restartPolicy") = "Never";
  CHECK(kubelet::next_step(bound_pod_of(pod), {.instance = "new"}) == kubelet::step::give_up);
}

TEST_CASE("a pod that an older data directory lacks is not given up before the queue has been read") {
  const auto pod = bound_pod_of(sample_pod());
  CHECK(kubelet::next_step(pod, {.instance = "us", .may_have_unlisted_job = true}) == kubelet::step::none);
  CHECK(kubelet::next_step(pod, {.instance = "us"}) == kubelet::step::give_up);
}

TEST_CASE("a refusal fails a pod only if no controller would replace it without limit") {
  const auto phase_under = [](const char* api_version, const char* kind, bool is_controller) {
    auto pod = sample_pod();
    pod.at_pointer("/metadata/ownerReferences/0") =
        json::object{{"apiVersion", api_version}, {"kind", kind}, {"uid", "c"}, {"controller", is_controller}};
    const auto status =
        published(pod, kubelet::status_after_failed_start(bound_pod_of(pod), {"no", fault::forbidden}, odd_noon));
    CHECK((status.at("reason") == "PodRefused" && status.at("message") == "no"));
    return std::string(status.at("phase").as_string());
  };
  for (const auto* kind : {"ReplicaSet", "StatefulSet", "DaemonSet"})
    CHECK(phase_under("apps/v1", kind, true) == "Pending");
  CHECK(phase_under("example.org/v1", "Job", true) == "Pending");
  CHECK(phase_under("batch/v1", "Job", true) == "Failed");
  CHECK(phase_under("apps/v1", "ReplicaSet", false) == "Failed");
}

TEST_CASE("a controller whose pods keep failing gets a new one ever more slowly, and others are not held up") {
  kubelet::replacement_backoff backoff;
  auto now = odd_noon;
  const auto fail_after = [&](timestamp life, const char* controller) {
    const kubelet::bound_pod pod{.controller = controller, .start_time = now};
    now += life;
    const auto publish_at = backoff.record_failure(pod, now);
    return (publish_at - std::exchange(now, publish_at)) / one_second;
  };
  std::vector<std::int64_t> waits(9);
  for (auto& each : waits) each = fail_after(5 * one_second, "a");
  CHECK(waits == std::vector<std::int64_t>{0, 5, 15, 35, 75, 155, 300, 300, 300});
  CHECK(fail_after(one_second, "b") == 0);
  CHECK(fail_after(700 * one_second, "a") == 0);
  CHECK(fail_after(one_second, "a") == 0);
}

TEST_CASE("a retry waits for no other namespace's, and comes once") {
  for_all([] {
    kubelet::retry_schedule schedule;
    const auto now = steady_now();
    const auto crowd = *rc::gen::inRange(1, 200);
    for (int each = 0; each < 2 * crowd; ++each) schedule.set("crowded", cat(each % crowd), now - 1s * each);
    schedule.set("quiet", "due", now);
    schedule.set("quiet", "later", now + 1s);
    schedule.set("other", "cancelled", now);
    schedule.cancel("cancelled");

    RC_ASSERT(schedule.take_due(now) == (strings{cat(crowd - 1), "due"}));
    int taken = 1;
    while (!schedule.take_due(now).empty()) ++taken;
    RC_ASSERT(taken == crowd);
    RC_ASSERT(schedule.contains("later"));
  });
}

TEST_CASE("a pod that would take too many calls to start is refused before the first") {
  std::set<k8s::object_name> names;
  while (names.size() < 501) names.insert({false, cat("c", names.size())});
  CHECK(io::run(kubelet::fetch_objects(nullptr, "team", names)).error().message.contains("at most 500"));

  const auto object = sample_pod();
  const field pod(object, "pod");
  const std::vector volumes(101, pod["spec"]["volumes"].items().back());
  CHECK(io::run(kubelet::request_tokens(nullptr, pod, volumes)).error().message.contains("at most 100"));
}

TEST_CASE("only the cluster's default tolerations are raised") {
  auto pod = sample_pod();
  auto& tolerations = pod.at_pointer("/spec/tolerations").as_array();
  const auto usual = tolerations.at(0).as_object();
  for (const auto& [key, value] : json::object{{"tolerationSeconds", 60}, {"key", "example.org/x"}}) {
    tolerations.emplace_back(usual).as_object()[key] = value;
  }
  auto expected = tolerations;
  expected.at(0).at("tolerationSeconds") = 7200;
  CHECK((kubelet::raised_tolerations(field(pod, ""), 7200) == expected));
  CHECK_FALSE(kubelet::raised_tolerations(field(pod, ""), 300).has_value());
  tolerations = expected;
  CHECK_FALSE(kubelet::raised_tolerations(field(pod, ""), 86400).has_value());
}

TEST_CASE("NetworkUnavailable is left to others, and the collector has a condition of its own") {
  const auto with_condition = [](const char* status, const char* reason) {
    const json::object condition{{"type", "NetworkUnavailable"}, {"status", status}, {"reason", reason}};
    return json::object{{"status", json::object{{"conditions", json::array(1, condition)}}}};
  };
  const auto conditions_after = [&](const json::object& node) {
    const kubelet::desired_node desired{.described = {.object = with_condition("False", "CollectorReachable")}};
    const json::value written = kubelet::with_our_status(node, desired, {}, odd_noon);
    string_map found;
    for (const auto& each : field(written, "")["status"]["conditions"].items())
      found[each["type"].text()] = each["status"].text();
    return found;
  };
  const string_map ours{{"CollectorReachable", "True"}, {"Ready", "True"}};
  CHECK(conditions_after(with_condition("True", "CollectorUnreachable")) == ours);
  CHECK(conditions_after(with_condition("True", "NoRouteCreated")).at("NetworkUnavailable") == "True");
}
