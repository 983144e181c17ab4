#include "daemon/frontends/interlink/pod_json.hpp"

#include <catch2/catch_test_macros.hpp>

using namespace interlink;

namespace {

/// The states of the main containers, as interLink gets them.
std::string states_for_interlink(std::vector<pods::container_status> containers) {
  const auto item = api::interlink_status({.containers = std::move(containers)}, true);
  strings states;
  for (const auto& each : item.at("containers").as_array())
    states.emplace_back(each.at("state").as_object().begin()->key());
  return join(states, " ");
}

}  // namespace

TEST_CASE("interLink sees no running container until each has been ready") {
  using enum journal::phase;
  const pods::container_status plain{.phase = running, .probes = {.ready = true, .was_ready = true}};
  pods::container_status probed{.spec = {.name = "web", .probed = true}, .phase = waiting};
  CHECK(states_for_interlink({plain, probed}) == "waiting waiting");
  probed.phase = running;
  CHECK(states_for_interlink({plain, probed}) == "waiting waiting");

  auto sidecar = probed;
  sidecar.spec.role = k8s::container_role::sidecar;
  CHECK(states_for_interlink({sidecar, plain}) == "waiting");

  auto ended = probed;
  ended.phase = terminated;
  ended.end = journal::termination{};
  CHECK(states_for_interlink({plain, ended}) == "running terminated");

  // interLink cannot take a pod's Ready back, so one that turns unready shows its true state.
  probed.probes.was_ready = true;
  CHECK(states_for_interlink({plain, probed}) == "running running");
}
