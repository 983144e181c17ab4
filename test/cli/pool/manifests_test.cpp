#include "cli/pool/manifests.hpp"

#include "cli/pool/credentials.hpp"
#include "cli/pool/entrypoints.hpp"
#include "cli/pool/ownership.hpp"
#include "cli/pool/progress.hpp"
#include "cli/pool/queue_claim.hpp"
#include "support/property.hpp"

using namespace interlink;

namespace {

pool::spec demo_pool(const std::string& more = "") { return pool::parse_spec("Name: demo\n" + more, "f").value(); }

std::string listed_pod(const pool::spec& wanted, std::size_t role, std::string_view rest) {
  const auto& part = wanted.roles.at(role);
  return cat(part.name, "|", pool::revision(wanted, part), "|", rest, "\n");
}

}  // namespace

TEST_CASE("each setting of a role reaches its pod, and none reaches its entrypoint") {
  const auto wanted = demo_pool(
      "Size: 3\nDeadlineSeconds: 60\nExecute: {Image: site/x, PullSecret: login, WorkingFolder: /my directory, "
      "Environment: {A: $(B)}, EnvironmentSecret: more, Init: reboot, SecurityContext: {runAsUser: 7}}");
  const auto all = pool::manifests(wanted);
  const json::value job = json::value(all.back()).at_pointer("/spec/replicatedJobs/2/template/spec");
  const auto& container = job.at_pointer("/template/spec/containers/0");
  CHECK(job.at("parallelism") == 3);
  CHECK(job.at("activeDeadlineSeconds") == 60);
  CHECK(job.at_pointer("/template/spec/imagePullSecrets/0/name") == "login");
  CHECK(container.at("image") == "site/x");
  CHECK(container.at("workingDir") == "/my directory");
  CHECK(container.at_pointer("/env/1/value") == "$$(B)");
  CHECK(container.at_pointer("/envFrom/0/secretRef/name") == "more");
  CHECK(to_text(container.at("securityContext")) == R"({"runAsUser":7})");
  CHECK(all.at(0).at("data").at("init-execute") == "reboot");
  CHECK(pool::entrypoint(wanted, wanted.roles[2]) == pool::entrypoint(demo_pool(), demo_pool().roles[2]));
}

TEST_CASE("the submit node alone keeps its queue on a claim, unless the spec says no") {
  const auto all = pool::manifests(demo_pool("Queue: {Size: 3Gi, StorageClass: fast}"));
  const json::value claim = all.at(2);
  CHECK(pool::reference_to(claim) == "persistentvolumeclaim/demo-queue");
  CHECK(claim.at_pointer("/spec/resources/requests/storage") == "3Gi");
  CHECK(claim.at_pointer("/spec/storageClassName") == "fast");
  for (const auto& job : all.back().at("spec").at("replicatedJobs").as_array())
    CHECK(to_text(job).contains(R"("claimName":"demo-queue")") == (job.at("name") == "submit"));

  const auto by_flag = pool::parse_spec("Name: demo", "f", {.ephemeral_queue = true}).value();
  for (const auto& wanted : {demo_pool("Queue: {Ephemeral: true}"), by_flag}) {
    for (const auto& object : pool::manifests(wanted)) CHECK_FALSE(to_text(object).contains("queue"));
  }
}

TEST_CASE("an unbound claim is explained by what it lacks") {
  const auto explain = [](std::string_view claim) {
    return pool::explain_unbound_claim(demo_pool(), parse_json(claim).value());
  };
  CHECK(explain(R"({"status": {"phase": "Bound"}})").empty());
  CHECK(explain(R"({"status": {"phase": "Pending"}})").contains("no default StorageClass"));
  CHECK(explain(R"({"spec": {"storageClassName": "fast"}})").contains("StorageClass fast"));
  CHECK(explain(R"({"status": {"phase": "Lost"}})").contains("lost its volume"));
  CHECK(explain("null").contains("does not exist"));
}

TEST_CASE("the manager is known by the name that its workload gives it") {
  CHECK(pool::collector_host(demo_pool()) == "demo-manager-0-0.demo");
  CHECK(pool::collector_host(demo_pool("Workload: statefulset")) == "demo-manager-0.demo");
}

TEST_CASE("a new init command restarts its role alone, and a new size restarts none") {
  const auto before = demo_pool();
  const auto after = demo_pool("Size: 9\nSubmit: {Init: date}");
  for (std::size_t at = 0; at < 3; ++at) {
    CHECK((pool::revision(before, before.roles.at(at)) != pool::revision(after, after.roles.at(at))) == (at == 1));
  }
}

TEST_CASE("only ready pods of this revision that are not being deleted count as progress") {
  const auto wanted = demo_pool("Size: 2");
  const auto three =
      listed_pod(wanted, 0, "|True||") + listed_pod(wanted, 1, "|True||") + listed_pod(wanted, 2, "|True||");
  const auto others = "execute|old||True||\n" + listed_pod(wanted, 2, "2026-01-01T00:00:00Z|True||") +
                      listed_pod(wanted, 2, "|False||ErrImagePull");
  CHECK(pool::read_progress(wanted, three + others).summary == "manager 1/1, submit 1/1, execute 1/2 (ErrImagePull)");
  CHECK_FALSE(pool::read_progress(wanted, three + others).ready);
  CHECK(pool::read_progress(wanted, three + listed_pod(wanted, 2, "|True||")).ready);
  for_all([&](const std::string& noise) {
    const auto found = pool::read_progress(wanted, listed_pod(wanted, 0, noise));
    RC_ASSERT(!found.ready && !found.summary.contains('\n') && found.summary.size() < 500U);
  });
}

TEST_CASE("an object that is another's, or is being deleted, is left alone") {
  const auto wanted = demo_pool();
  json::value object = pool::manifests(wanted).front();
  CHECK_FALSE(pool::conflict_with(wanted, nullptr));
  CHECK_FALSE(pool::conflict_with(wanted, object));
  object.set_at_pointer("/metadata/deletionTimestamp", "now");
  CHECK(pool::conflict_with(wanted, object).value().contains("is being deleted"));
  object.set_at_pointer("/metadata/labels", 1);
  CHECK(pool::conflict_with(wanted, object).value().contains("lacks the label"));
}

TEST_CASE("a refusal that quotes a credential is shown without it") {
  const auto credentials = pool::make_credentials("demo", "0123456789abcdef0123456789abcdef", 0).value();
  for (const auto& [name, bytes] : credentials) {
    CHECK(pool::without_credentials(cat("denied <", to_base64(bytes).substr(3, 20), "> <", bytes.substr(0, 14), ">"),
                                    credentials) == "denied <********************> <**************>");
  }
}
