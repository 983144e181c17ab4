#include "daemon/volumes/provisioning.hpp"

#include "daemon/planner/persistent_volumes.hpp"
#include "daemon/volumes/reclaiming.hpp"
#include "support/property.hpp"

using namespace interlink;
using volumes::job_stage;
using volumes::reclaim_step;

namespace {

config::settings site_with_a_class() {
  config::settings config;
  config.policy.storage_classes = {{"homes", "/shared/homes"}};
  return config;
}

volumes::pending_claim claim_of_homes() {
  return {.uid = "1", .name = "c", .namespace_name = "team", .class_name = "homes", .size = "1Gi"};
}

volumes::storage_class class_with(std::string_view members) {
  const auto object =
      parse_json(cat(R"({"metadata":{"uid":"u"},"provisioner":")", volumes::provisioner_name, "\"", members, "}"));
  return volumes::read_storage_class(field(object.value(), ""), {{"kubernetes.io/hostname", "htcondor"}});
}

std::string topology_of(std::string_view node) {
  return cat(R"(,"allowedTopologies":[{"matchLabelExpressions":[{"key":"kubernetes.io/hostname","values":[")", node,
             "\"]}]}]");
}

}  // namespace

TEST_CASE("a daemon leaves the claims of other classes and nodes alone") {
  const auto config = site_with_a_class();
  auto claim = claim_of_homes();
  CHECK(volumes::may_provision(claim, config));
  CHECK(volumes::should_provision(claim, class_with(topology_of("htcondor"))).value());
  CHECK_FALSE(volumes::should_provision(claim, class_with(topology_of("other"))).value());
  CHECK_FALSE(volumes::should_provision(claim, {.uid = "u"}).value());

  const auto waiting = class_with(R"(,"volumeBindingMode":"WaitForFirstConsumer")");
  CHECK_FALSE(volumes::should_provision(claim, waiting).value());
  claim.selected_node = "htcondor";
  CHECK(volumes::should_provision(claim, waiting).value());
  claim.selected_node = "other";
  CHECK_FALSE(volumes::may_provision(claim, config));
  CHECK_FALSE(volumes::may_provision({.class_name = "other"}, config));
}

TEST_CASE("what a folder cannot give is refused by name") {
  const auto object = parse_json(cat(R"({"metadata":{"uid":"1","name":"c","namespace":"team",
      "annotations":{"volume.kubernetes.io/storage-provisioner":")",
                                     volumes::provisioner_name, R"("}},
      "spec":{"resources":{"requests":{"storage":"1Gi"}},"dataSource":{"name":"other"}}})"));
  const auto claim = volumes::read_pending_claim(field(object.value(), "")).value_or(claim_of_homes());
  CHECK(volumes::should_provision(claim, class_with("")).error().message.contains("dataSource"));
  CHECK(volumes::should_provision(claim_of_homes(), class_with(R"(,"parameters":{"a":"b"})"))
            .error()
            .message.contains("parameters"));
}

TEST_CASE("the volume that is made leads its claim to a folder, and is one node's to reclaim") {
  json::value object =
      volumes::volume_for(claim_of_homes(), class_with(""), "htcondor", "/shared/homes", ".interlink-1");
  object.at("metadata").as_object()["uid"] = "u1";
  const field volume(object, "");
  CHECK(plan::read_shared_folder(volume, "team", site_with_a_class()).name == "team_pvc-1");
  CHECK_FALSE(volumes::read_made_volume(volume, "other"));
  const auto made = volumes::read_made_volume(volume, "htcondor").value_or(volumes::made_volume());
  CHECK((made.has_finalizer && made.is_bound && !made.retains));

  const auto claims = parse_json(R"({"kind":"PersistentVolumeClaimList","items":[{"spec":{"volumeName":"pvc-1"}}]})");
  CHECK(volumes::has_claim_on(field(claims.value(), ""), made));
  CHECK_THROWS_AS(volumes::has_claim_on(volume, made), validation_error);
}

TEST_CASE("a folder goes only when all is certain, and its volume only after it") {
  for_all(
      [](bool is_released, bool retains, bool is_being_deleted, bool claim_is_gone, bool is_unused) {
        const auto stage =
            *rc::gen::element(job_stage::none, job_stage::under_way, job_stage::succeeded, job_stage::failed);
        const volumes::made_volume volume{.is_released = is_released,
                                          .is_bound = !is_released,
                                          .retains = retains,
                                          .is_being_deleted = is_being_deleted,
                                          .has_finalizer = true};
        const auto step = volumes::next_reclaim_step(volume, {claim_is_gone, is_unused, stage});
        const bool may_go = is_released && !retains;
        const bool is_certain = may_go && claim_is_gone && is_unused && stage == job_stage::none;
        RC_ASSERT((step == reclaim_step::start_removal) == is_certain);
        if (step == reclaim_step::delete_volume) RC_ASSERT(may_go && stage == job_stage::succeeded);
        if (step == reclaim_step::drop_finalizer) RC_ASSERT(retains || (may_go && stage == job_stage::succeeded));
        if (!may_go && stage != job_stage::none) RC_ASSERT(step == reclaim_step::cancel_removal);
      },
      1000);
}
