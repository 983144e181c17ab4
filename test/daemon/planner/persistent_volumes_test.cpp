#include "daemon/planner/persistent_volumes.hpp"

#include <catch2/catch_test_macros.hpp>

#include "daemon/planner/planner.hpp"
#include "daemon/planner/volumes.hpp"

using namespace interlink;

namespace {

config::settings site_with_storage() {
  config::settings config;
  config.policy.host_paths = {"/shared"};
  config.policy.nfs = {{"store:/export", "/mnt/store"}};
  config.policy.storage_classes = {{"homes", "/shared/homes"}};
  return config;
}

/// The volume of a pod in the namespace "team", whose claim is bound to a PersistentVolume with these members.
result<plan::volume> follow_to(std::string_view spec, plan::pod_origin origin = plan::pod_origin::node) {
  const auto request = cat(R"({"pod":{"metadata":{"uid":"u","name":"n","namespace":"team"},"spec":{
      "containers":[{"name":"main","image":"i","volumeMounts":[{"name":"v","mountPath":"/v"}]}],
      "volumes":[{"name":"v","persistentVolumeClaim":{"claimName":"c"}}]}},
      "persistentVolumes":{"v":{"metadata":{"name":"pvc-1","uid":"u1"},"spec":{)",
                           spec, "}}}}");
  return plan::plan_pod(parse_json(request).value(), site_with_storage(), 0, origin).transform([](const auto& planned) {
    CHECK((planned.plan.version == plan::format_version) == plan::needs_version_2(planned.plan.volumes.at(0)));
    return planned.plan.volumes.at(0);
  });
}

/// "bound", or the kind of the failure.
std::string verdict_on_claim(std::string_view volume, std::string_view claim) {
  const auto pod = parse_json(R"({"metadata":{"uid":"pod"}})").value();
  const auto volume_object = parse_json(volume).value();
  const auto claim_object = parse_json(claim).value();
  const auto name = try_parse(
      [&] { return plan::bound_volume_of(field(pod, ""), field(volume_object, "v"), field(claim_object, "")); });
  if (name) return "bound";
  return name.error().kind == fault::not_found ? "waits" : "refused";
}

}  // namespace

TEST_CASE("a claim leads to where its volume says, within the policy") {
  CHECK(follow_to(R"("hostPath":{"path":"/shared/a"})").value().host_path == "/shared/a");
  CHECK(follow_to(R"("local":{"path":"/shared/a"})").value().host_type == "Directory");
  CHECK(follow_to(R"("nfs":{"server":"Store","path":"/export/a"})").value().host_path == "/mnt/store//a");
  CHECK(follow_to(R"("csi":{"driver":"nfs.csi.k8s.io",
                            "volumeAttributes":{"server":"store","share":"/export/","subDir":"a/b"}})")
            .value()
            .host_path == "/mnt/store//a/b");
  for (const auto* spec :
       {R"("hostPath":{"path":"/etc"})", R"("local":{"path":"/etc"})", R"("nfs":{"server":"other","path":"/export"})",
        R"("csi":{"driver":"nfs.csi.k8s.io","volumeAttributes":{"server":"store","share":"/export","subdir":"../a"}})",
        R"("csi":{"driver":"ebs.csi.aws.com"})"}) {
    INFO(spec);
    CHECK_FALSE(follow_to(spec));
  }
  CHECK_FALSE(follow_to(R"("hostPath":{"path":"/shared/a"})", plan::pod_origin::interlink));
}

TEST_CASE("a volume is read-only if it says so in any way") {
  const std::string source = R"("nfs":{"server":"store","path":"/export")";
  CHECK_FALSE(follow_to(source + R"(},"accessModes":["ReadOnlyMany","ReadWriteOnce"])").value().read_only);
  for (const auto* rest :
       {R"(,"readOnly":true})", R"(},"mountOptions":["hard,ro"])", R"(},"accessModes":["ReadOnlyMany"])"})
    CHECK(follow_to(source + rest).value().read_only);
}

TEST_CASE("only its own volume leads to a folder of a class") {
  const std::string spec = R"("storageClassName":"homes","csi":{"driver":"shared-folder.htcondor-job.vk.io",
      "volumeHandle":"team_pvc-1",
      "volumeAttributes":{"node":"htcondor","directory":"/shared/homes","marker":".interlink-1"}})";
  CHECK(follow_to(spec).value().folder.value_or(plan::shared_folder()).name == "team_pvc-1");
  const string_map edits{{"team_", "rival_"},    {"_pvc-1", "_pvc-2"},          {"/shared/homes", "/shared"},
                         {"\"homes", "\"other"}, {".interlink-1", "../passwd"}, {"\"htcondor\"", "\"other\""}};
  for (const auto& [from, to] : edits) {
    INFO(to);
    CHECK_FALSE(follow_to(replace_all(spec, from, to)));
  }
  for (const auto* path : {"/shared", "/shared/homes", "/shared//homes/./rival_pvc-2/data"})
    CHECK_FALSE(follow_to(cat(R"("hostPath":{"path":")", path, "\"}")));
  CHECK(follow_to(R"("hostPath":{"path":"/shared/link"})").value().closed_roots == strings{"/shared/homes"});
}

TEST_CASE("a pod waits for a claim that is not its to use yet") {
  const std::string bound = R"("spec":{"volumeName":"pv"},"status":{"phase":"Bound"}})";
  const auto owned_by = [&bound](std::string_view uid) {
    return cat(R"({"metadata":{"ownerReferences":[{"controller":true,"uid":")", uid, "\"}]},", bound);
  };
  CHECK(verdict_on_claim("{}", "{" + bound) == "bound");
  CHECK(verdict_on_claim("{}", R"({"spec":{"volumeName":"pv"},"status":{"phase":"Pending"}})") == "waits");
  CHECK(verdict_on_claim("{}", R"({"metadata":{"deletionTimestamp":"t"},)" + bound) == "waits");
  CHECK(verdict_on_claim("{}", R"({"spec":{"volumeMode":"Block"}})") == "refused");
  CHECK(verdict_on_claim(R"({"ephemeral":{}})", owned_by("pod")) == "bound");
  CHECK(verdict_on_claim(R"({"ephemeral":{}})", owned_by("another")) == "waits");
}
