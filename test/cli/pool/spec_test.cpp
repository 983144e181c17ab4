#include "cli/pool/spec.hpp"

#include <catch2/generators/catch_generators.hpp>

#include "cli/pool/manifests.hpp"
#include "cli/pool/yaml_text.hpp"
#include "daemon/config/yaml.hpp"
#include "support/property.hpp"

using namespace interlink;

namespace {

json::value through_yaml(const json::value& value) {
  const auto documents = config::parse_yaml(pool::to_yaml(value), "f");
  return documents ? config::to_json(documents->front()) : json::value(documents.error().message);
}

rc::Gen<std::string> text_of(const strings& chunks) {
  return rc::gen::map(rc::gen::container<strings>(rc::gen::elementOf(chunks)),
                      [](const strings& chosen) { return join(chosen, ""); });
}

}  // namespace

TEST_CASE("flags override the spec, and a role starts from the pool's settings") {
  const auto parsed =
      pool::parse_spec("Name: a\nSize: 2\nImage: common\nPullSecret: login\nSubmit: {Image: own}", "f", {.size = "5"});
  REQUIRE(parsed);
  const auto& [manager, submit, execute] = parsed->roles;
  CHECK(parsed->count_of(execute) == 5);
  CHECK(strings{manager.image, submit.image, submit.pull_secret} == strings{"common", "own", "login"});
}

TEST_CASE("a wrong spec is refused with its line and key") {
  const auto [text, start] = GENERATE(table<std::string, std::string>({
      {"Size: 1", "the pool needs a name"},
      {"Name: a\nExcute: {}", "f:2: Excute: unknown key; did you mean Execute?"},
      {"Name: a\nSecurityContxt: {runAsUser: 7}", "f:2: SecurityContxt: unknown key"},
      {"Name: a\nQueue: {Sise: 1Gi}", "f:2: Queue.Sise: unknown key; did you mean Queue.Size?"},
      {"Name: a;b", "f:1: Name: "},
      {"Name: 1a", "f:1: Name: "},
      {"Name: " + std::string(41, 'a'), "f:1: Name: "},
      {"Name: a\nNamespace: --all", "f:2: Namespace: "},
      {"Name: a\nSize: 10001", "f:2: Size: "},
      {"Name: a\nWorkload: job", "f:2: Workload: "},
      {"Name: a\nWorkload: statefulset\nDeadlineSeconds: 5", "f:3: DeadlineSeconds: "},
      {"Name: a\nQueue: {Size: 0}", "f:2: Queue.Size: "},
      {"Name: a\nQueue: {StorageClass: A B}", "f:2: Queue.StorageClass: "},
      {"Name: a\nImage: a b", "f:2: Image: "},
      {"Name: a\nSecurityContext: [a]", "f:2: SecurityContext: "},
      {"Name: a\nSubmit: {WorkingFolder: tmp}", "f:2: Submit.WorkingFolder: "},
      {"Name: a\nSubmit: {Environment: {CONDOR_CONFIG: x}}", "f:2: Submit.Environment.CONDOR_CONFIG: "},
      {"Name: a\nExecute: {Resources: {Limits: {cpu: lots}}}", "f:2: Execute.Resources.Limits.cpu: "},
      {"Name: a\nExecute: {Resources: {Requests: {cpu: 2}, Limits: {cpu: 1}}}", "f:2: Execute.Resources.Limits.cpu: "},
  }));
  const auto parsed = pool::parse_spec(text, "f");
  REQUIRE_FALSE(parsed);
  CHECK(parsed.error().message.substr(0, start.size()) == start);
}

TEST_CASE("any spec is refused in one line, or gives manifests that read back from their YAML") {
  const strings lines{"Size: 3\n",
                      "Size: -1\n",
                      "Workload: statefulset\n",
                      "DeadlineSeconds: 9\n",
                      "Execute:\n",
                      "Manager:\n",
                      "  Init: \"a\\n'b\\n\"\n",
                      "  Environment: {A: $(B), C: 'no', D: ''}\n",
                      "  Resources: {Limits: {cpu: 1500m, nvidia.com/gpu: 1}}\n",
                      "SecurityContext: {runAsUser: 7}\n",
                      "[",
                      "\xff"};
  for_all([&] {
    const auto parsed = pool::parse_spec("Name: a\n" + *rc::gen::resize(4, text_of(lines)), "f");
    if (!parsed) {
      RC_ASSERT(parsed.error().message.starts_with("f:") && !parsed.error().message.contains('\n'));
      return;
    }
    for (const auto& object : pool::manifests(*parsed)) RC_ASSERT(through_yaml(object) == json::value(object));
  });
}

TEST_CASE("any string reads back from YAML as that string") {
  const strings chunks{"a",  "no", "null", "1",  "e3", "~",  " ", "\n", "\t",
                       "\r", "#",  ": ",   "- ", "\"", "\\", "é", "---"};
  for_all(
      [&] {
        const auto text = *rc::gen::resize(6, text_of(chunks));
        const json::value value = json::object{{"first", text}, {"k" + text, json::array{text, text}}};
        RC_ASSERT(to_text(through_yaml(value)) == to_text(value));
      },
      1000);
}
