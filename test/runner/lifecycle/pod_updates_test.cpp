#include "runner/lifecycle/pod_updates.hpp"

#include "support/property.hpp"

using namespace interlink;

namespace {

constexpr timestamp planned_at = 1000 * one_second;

/// A pod with one container, which has come with the site's login.
struct updated_pod {
  std::vector<lifecycle::changed_container> apply(plan::container fresh, const std::string& resize_error = {}) {
    return updates.apply({.fingerprint = 1, .containers = {std::move(fresh)}}, resize_error, planned_at);
  }
  [[nodiscard]] const plan::container& main() const { return plan.containers.front(); }

  plan::pod_plan plan{
      .containers = {{.name = "main", .image = "docker://site/app", .memory_limit = 64, .login = "site"}},
      .updated_at = planned_at};
  lifecycle::pod_updates updates{plan, {}, "192.0.2.1"};
};

}  // namespace

TEST_CASE("a container asks for an update unless its plan is fresh and nothing can have changed its objects") {
  updated_pod pod;
  CHECK_FALSE(pod.updates.should_ask({}, false, true, planned_at));
  CHECK_FALSE(pod.updates.should_ask({.reads_objects = true}, false, false, planned_at));
  CHECK(pod.updates.should_ask({.reads_objects = true}, false, true, planned_at));
  CHECK(pod.updates.should_ask({}, true, false, planned_at));
  CHECK(pod.updates.should_ask({}, false, false, planned_at + (60 * one_second)));
  pod.plan.updated_at = 0;
  CHECK_FALSE(pod.updates.should_ask({}, true, true, planned_at));
}

TEST_CASE("an answer without a pod ends the wait, and changes nothing") {
  updated_pod pod;
  const auto first = pod.updates.ask();
  const auto second = pod.updates.ask();
  CHECK(pod.updates.apply({.answers = first, .deadline = 5}, "", planned_at).empty());
  CHECK(pod.plan.deadline == 0);
  CHECK_FALSE(pod.updates.may_be_answered(first));
  CHECK(pod.updates.may_be_answered(second));
  pod.updates.set_link_down(true);
  CHECK_FALSE(pod.updates.may_be_answered(second));
}

TEST_CASE("an edited image has its own logins, and the submitted one comes back as it was planned") {
  updated_pod pod;
  const std::vector<lifecycle::changed_container> restarts{{0, true}};
  CHECK(pod.apply({.image = "docker://other/app", .edited_image = "other/app"}) == restarts);
  CHECK(plan::image_of(pod.main()).logins.empty());
  CHECK_FALSE(plan::find_logins({{"main", "site"}}, plan::image_of(pod.main()).owner));
  CHECK(pod.apply({.image = "docker://todays-mirror/app"}) == restarts);
  CHECK(pod.main().image == "docker://site/app");
  CHECK(plan::image_of(pod.main()).logins == strings{"site"});
}

TEST_CASE("a resize that is held up leaves the limits, and not the variables") {
  updated_pod pod;
  pod.apply({.env = {{"IP", std::string(plan::host_ip_mark)}}, .memory_limit = 8}, "in use");
  CHECK(pod.main().memory_limit == 64);
  CHECK(pod.main().env.at("IP") == "192.0.2.1");
  CHECK(pod.updates.state().value().resize == journal::resize_outcome::blocked);
  pod.apply({.memory_limit = 8});
  CHECK(pod.main().memory_limit == 8);
}

TEST_CASE("the last whole update decides the plan, whichever came before it, and its repeat changes nothing") {
  for_all([] {
    const auto any_container = [](bool may_fail) {
      const auto word = [] { return *rc::gen::element<std::string>("", "a", "b"); };
      const auto image = word();
      return plan::container{.image = "docker://" + image,
                             .command = {word()},
                             .env = {{"A", word()}},
                             .memory_limit = *rc::gen::element(0, 8, 64),
                             .login = word(),
                             .config_error = may_fail ? word() : "",
                             .edited_image = image,
                             .resize_key = word()};
    };
    updated_pod patient;
    updated_pod direct;
    for (auto count = *rc::gen::inRange(0, 6); count > 0; --count)
      patient.apply(any_container(true), *rc::gen::element<std::string>("", "in use"));
    const auto last = any_container(false);
    patient.apply(last);
    direct.apply(last);
    RC_ASSERT(plan::encode(patient.plan) == plan::encode(direct.plan));
    RC_ASSERT(patient.apply(last).empty());
  });
}
