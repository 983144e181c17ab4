#include "cli/manifest.hpp"

#include <catch2/generators/catch_generators.hpp>

#include "daemon/planner/planner.hpp"
#include "support/property.hpp"
#include "support/scratch.hpp"

using namespace interlink;

namespace {

constexpr std::string_view companions = R"(
kind: ConfigMap
metadata: {name: settings}
data: {mode: fast, raw: $(mode)}
binaryData: {blob: /wA=}
---
kind: List
items:
  - {kind: Secret, metadata: {name: login}, data: {user: YWxpY2U=, password: b2xk}, stringData: {password: new}}
  - {kind: Secret, metadata: {name: unused}, stringData: {key: private}}
)";

constexpr std::string_view mounting = "volumeMounts: [{name: a, mountPath: /a}]";

std::string pod_with(std::string_view container, std::string_view volumes = "") {
  return cat("kind: Pod\nmetadata: {name: p, labels: {app: demo}}\nspec:\n  volumes: [", volumes,
             "]\n  containers:\n  - {name: main, image: i, ", container, "}\n");
}

result<json::value> request_for(const std::string& pod) {
  return cli::make_create_request({{"objects.yaml", std::string(companions)}, {"pod.yaml", pod}}, "12345678", 0);
}

plan::pod_plan plan_for(const std::string& pod) {
  const auto planned = request_for(pod).and_then([](const json::value& body) { return plan::plan_pod(body, {}, 0); });
  INFO((planned ? "" : planned.error().message));
  REQUIRE(planned);
  return planned->plan;
}

}  // namespace

TEST_CASE("variables are resolved in the kubelet's order, and expanded once") {
  const auto plan = plan_for(pod_with(R"yaml(
      resources: {limits: {cpu: 0.5, memory: 1Gi}},
      envFrom: [{configMapRef: {name: settings}}, {secretRef: {name: login}, prefix: L_},
                {secretRef: {name: none, optional: true}}],
      env: [{name: A, value: "$(mode) $(raw) $$(mode) $(B)"}, {name: mode, value: slow}, {name: EMPTY},
            {name: B, valueFrom: {configMapKeyRef: {name: settings, key: raw}}},
            {name: C, valueFrom: {secretKeyRef: {name: login, key: none, optional: true}}},
            {name: D, valueFrom: {fieldRef: {fieldPath: metadata.namespace}}},
            {name: E, valueFrom: {resourceFieldRef: {resource: limits.memory, divisor: 1Mi}}}])yaml"));
  CHECK(plan.containers.at(0).env == string_map{{"A", "fast $(mode) $(mode) $(B)"},
                                                {"B", "$(mode)"},
                                                {"D", "default"},
                                                {"E", "1024"},
                                                {"EMPTY", ""},
                                                {"HOSTNAME", "p"},
                                                {"L_password", "new"},
                                                {"L_user", "alice"},
                                                {"mode", "slow"},
                                                {"raw", "$(mode)"}});
}

TEST_CASE("volumes get their objects, and a Secret that none uses is not sent") {
  const auto pod =
      pod_with("volumeMounts: [{name: a, mountPath: /a}, {name: b, mountPath: /b}, {name: c, mountPath: /c}]", R"(
      {name: a, configMap: {name: settings, items: [{key: blob, path: x, mode: 0400}]}},
      {name: b, downwardAPI: {items: [{path: labels, fieldRef: {fieldPath: metadata.labels}}]}},
      {name: c, projected: {sources: [{secret: {name: login}}, {configMap: {name: none, optional: true}},
                                      {configMap: {name: settings, items: [{key: blob, path: d/blob}]}}]}})");
  strings files;
  for (const auto& volume : plan_for(pod).volumes) {
    for (const auto& file : volume.files) {
      files.push_back(
          cat(volume.name, "/", file.path, " ", file.mode, " ", one_line(from_base64(file.content).value())));
    }
  }
  CHECK(files == strings{"a/x 256 ? ", R"(b/labels 420 app="demo")", "c/d/blob 420 ? ", "c/password 420 new",
                         "c/user 420 alice"});
  CHECK(!to_text(*request_for(pod)).contains("unused"));
}

TEST_CASE("the pod gets what an API server would give it") {
  const auto request = request_for(replace_all(pod_with(""), "name: p,", "generateName: p-, uid: old,"));
  const auto& metadata = request->at("pod").at("metadata");
  CHECK(
      (metadata.at("name") == "p-12345" && metadata.at("uid") == "12345678" && metadata.at("namespace") == "default"));
}

TEST_CASE("the sample pod can be planned") {
  CHECK(plan_for(source_file("conf/hello-pod.yaml")).containers.at(0).env.at("POD_NAME") == "hello");
}

TEST_CASE("a wrong manifest names its file and field") {
  const auto [pod, start] = GENERATE(table<std::string, std::string>({
      {"", "the files hold no Pod"},
      {"kind: Deployment", "pod.yaml:1: kind: \"Deployment\" is not one of Pod, ConfigMap, Secret"},
      {"{kind: Pod, apiVersion: apps/v1}", "pod.yaml:1: apiVersion: must be v1"},
      {pod_with("resorces: {}"), "pod.yaml:1: spec.containers[0].resorces: unknown field; did you mean resources?"},
      {pod_with("restartPolicyy: ~"), "pod.yaml:1: spec.containers[0].restartPolicyy: unknown field"},
      {pod_with("volumes: []"), "pod.yaml:1: spec.containers[0].volumes: unknown field; check its spelling and"},
      {"{kind: Secret, stringdata: {}}", "pod.yaml:1: stringdata: unknown field; did you mean stringData?"},
      {"kind: Pod", "pod.yaml: pod.metadata.name: is required"},
      {"kind: Pod\n---\nkind: Pod", "pod.yaml:3: kind: this is a second Pod"},
      {"{kind: Secret, metadata: {name: login}}", "pod.yaml:1: metadata.name: there are two"},
      {"{kind: Secret, metadata: {name: s}, data: {k: '*'}}", "pod.yaml:1: data.k: is not base64"},
      {pod_with("env: [{name: A, value: 5}]"), "pod.yaml: pod.spec.containers[0].env[0].value: must be a string"},
      {pod_with("envFrom: [{secretRef: {name: none}}]"), "pod.yaml: pod.spec.containers[0].envFrom[0].secretRef.name"},
      {pod_with("env: [{name: A, valueFrom: {secretKeyRef: {name: login, key: none}}}]"),
       "pod.yaml: pod.spec.containers[0].env[0].valueFrom.secretKeyRef.key: \"none\" is not in \"login\""},
      {pod_with("env: [{name: A, valueFrom: {configMapKeyRef: {name: settings, key: blob}}}]"),
       "pod.yaml: pod.spec.containers[0].env[0]: a variable must be UTF-8"},
      {pod_with(mounting, "{name: a, configMap: {name: none}}"), "pod.yaml: pod.spec.volumes[0].configMap.name"},
      {pod_with(mounting, "{name: a, projected: {sources: [{serviceAccountToken: {path: t}}]}}"),
       "pod.yaml: pod.spec.volumes[0].projected.sources[0]: without Kubernetes"},
  }));
  CHECK(request_for(pod).error().message.substr(0, start.size()) == start);
}

TEST_CASE("a volume that no container mounts needs no object, as under a kubelet") {
  CHECK(plan_for(pod_with("", "{name: a, configMap: {name: none}}")).volumes.empty());
}

TEST_CASE("variables that double each other are bounded") {
  strings items{"{name: A, value: x}"};
  items.resize(64, "{name: A, value: $(A)$(A)}");
  CHECK(request_for(pod_with(cat("env: [", join(items, ","), "]"))).error().message.contains("more than 1 MiB"));
}

TEST_CASE("a damaged manifest gives a request or a refusal") {
  const auto whole = pod_with("env: [{name: A, valueFrom: {secretKeyRef: {name: login, key: user}}}]",
                              "{name: a, projected: {sources: [{configMap: {name: settings}}]}}");
  const strings damage{"", "~", "[]", "{}", "5", ": ", ",", "\n", "~, ", "#"};
  for_all(
      [&] {
        auto text = whole;
        text.replace(*rc::gen::resize(100, rc::gen::inRange<std::size_t>(0, text.size())), *rc::gen::inRange(0, 30),
                     *rc::gen::elementOf(damage));
        const auto request = request_for(text);
        RC_ASSERT((request ? request->at("pod").at("metadata").at("uid") == "12345678"
                           : request.error().kind == fault::malformed));
      },
      500);
}
