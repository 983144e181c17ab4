#include "daemon/frontends/kubelet/pods/predicates.hpp"

#include <catch2/generators/catch_generators.hpp>

#include "daemon/frontends/kubelet/pods/daemon_sets.hpp"
#include "support/property.hpp"
#include "support/scratch.hpp"
#include "support/whole_pod.hpp"

using namespace interlink;

namespace {

/// The sample pod with no controller, and `text` as the member `key` of the object at `parent`.
json::value bare_pod_with(std::string_view parent, std::string_view key, std::string_view text) {
  auto pod = parse_json(source_file("test/fuzz/pod.seed")).value();
  pod.at("metadata").as_object().erase("ownerReferences");
  pod.at_pointer(parent).as_object()[key] = parse_json(text).value();
  return pod;
}

/// Its phase and its reason, or else that of its first container. Empty if it is admitted.
std::string verdict_on(const json::value& document) {
  const field object(document, "pod");
  const kubelet::node_traits node{"pool", {{"tier", "gold"}, {"cores", "8"}}, {"hugepages-1Gi"}};
  const auto admitted = kubelet::check_predicates(object, node).and_then([&] { return whole_pod::admit(object); });
  if (admitted) return "";
  const auto pod = kubelet::read_bound_pod(object);
  const auto status = kubelet::status_after_failed_start(pod, admitted.error(), rehearsed_pod::noon);
  const auto reason = status.failure ? status.failure->reason.str() : status.containers.at(0).reason;
  return cat(pods::name_of(status.phase), " ", reason);
}

}  // namespace

TEST_CASE("a pod is turned away, or waits, with a kubelet's reason") {
  const auto [parent, key, text, verdict] = GENERATE(table<std::string, std::string, std::string, std::string>({
      {"/spec", "os", R"({"name":"linux"})", ""},
      {"/spec", "os", R"({"name":"windows"})", "Failed PodOSNotSupported"},
      {"/metadata/labels", "kubernetes.io/os", R"("windows")", "Failed PodOSSelectorNodeLabelDoesNotMatch"},
      {"/spec", "nodeSelector", R"({"tier":"gold","gpu.htcondor-job.vk.io/a100":"true"})", ""},
      {"/spec", "nodeSelector", R"({"tier":"silver"})", "Failed NodeAffinity"},
      {"/spec/securityContext", "sysctls", R"([{"name":"kernel.msgmax","value":"1"}])", "Failed SysctlForbidden"},
      {"/spec/containers/0/resources/limits", "hugepages-2Mi", R"("2Mi")", "Failed OutOfhugepages-2Mi"},
      {"/spec/containers/0/resources/limits", "hugepages-2Mi", R"("0")", ""},
      {"/spec/containers/0/resources/limits", "hugepages-1Gi", R"("1Gi")", ""},
      {"/spec/containers/0", "image", R"("host")", "Failed PodRefused"},
      {"/spec/containers/0", "securityContext", R"({"runAsNonRoot":true,"runAsUser":0})",
       "Pending CreateContainerConfigError"},
      {"/spec/containers/0/volumeMounts/0", "subPathExpr", R"*("$(UNSET)")*", "Pending CreateContainerConfigError"},
  }));
  CAPTURE(key, text);
  CHECK(verdict_on(bare_pod_with(parent, key, text)) == verdict);
}

TEST_CASE("a pod that a controller would make again waits with the kubelet's reason") {
  auto pod = parse_json(source_file("test/fuzz/pod.seed")).value();
  pod.at("spec").as_object()["os"] = json::object{{"name", "windows"}};
  CHECK(verdict_on(pod) == "Pending PodOSNotSupported");
}

TEST_CASE("a required node affinity needs one term of which the node meets everything") {
  const auto [terms, fits] = GENERATE(table<std::string, bool>({
      {R"({})", false},
      {R"({"matchFields":[{"key":"metadata.name","operator":"In","values":["pool"]}]})", true},
      {R"({"matchFields":[{"key":"metadata.name","operator":"NotIn","values":["pool"]}]})", false},
      {R"({"matchExpressions":[{"key":"tier","operator":"Exists"},{"key":"zone","operator":"Exists"}]})", false},
      {R"({"matchExpressions":[{"key":"tier","operator":"DoesNotExist"}]})", false},
      {R"({},{"matchExpressions":[{"key":"zone","operator":"NotIn","values":["a"]}]})", true},
      {R"({"matchExpressions":[{"key":"cores","operator":"Gt","values":["7"]}]})", true},
      {R"({"matchExpressions":[{"key":"cores","operator":"Lt","values":["8"]}]})", false},
  }));
  CAPTURE(terms);
  const auto affinity =
      cat(R"({"nodeAffinity":{"requiredDuringSchedulingIgnoredDuringExecution":{"nodeSelectorTerms":[)", terms, "]}}}");
  CHECK(verdict_on(bare_pod_with("/spec", "affinity", affinity)) == (fits ? "" : "Failed NodeAffinity"));
}

TEST_CASE("the init containers say why a pod waits, and the others are PodInitializing") {
  const auto object = bare_pod_with("", "status", "{}");
  const auto pod = kubelet::read_bound_pod(field(object, ""));
  const auto queued = kubelet::waiting_status(pod, "JobQueued", "");
  const auto status = kubelet::status_to_publish(pod, pod.published, queued, "us", rehearsed_pod::noon);
  CHECK(status.init_containers.at(0).state.reason.str() == "JobQueued");
  CHECK(status.containers.at(0).state.reason.str() == "PodInitializing");
}

TEST_CASE("a DaemonSet's pod waits unless it asks for a job") {
  auto pod = parse_json(source_file("test/fuzz/pod.seed")).value();
  pod.at_pointer("/metadata/ownerReferences/0/kind") = "DaemonSet";
  CHECK(verdict_on(pod) == "Pending DaemonSetNotOptedIn");
  pod.at_pointer("/metadata/annotations").as_object()[kubelet::daemon_set_annotation] = "run";
  CHECK(verdict_on(pod).empty());
}

TEST_CASE("the patch for a DaemonSet takes it off the virtual node, and changes nothing for other nodes") {
  const auto fits = [](const json::value& daemon_set, const string_map& labels) {
    return kubelet::check_predicates(field(daemon_set, "")["spec"]["template"], {"node", labels}).has_value();
  };
  const auto selective = parse_json(R"({"spec":{"template":{"spec":{"affinity":{"nodeAffinity":{
    "requiredDuringSchedulingIgnoredDuringExecution":{"nodeSelectorTerms":[{},
      {"matchExpressions":[{"key":"a","operator":"Exists"}]},
      {"matchExpressions":[{"key":"b","operator":"Exists"}]}]}}}}}}})");
  for (const auto& before : {selective.value(), json::value(json::object())}) {
    const json::value after(kubelet::patch_to_keep_off(field(before, "")));
    for (const auto* key : {"a", "b", "c"}) {
      string_map labels;
      labels[key] = "1";
      CHECK(fits(after, labels) == fits(before, labels));
      labels["virtual-node.interlink/type"] = "virtual-kubelet";
      CHECK_FALSE(fits(after, labels));
    }
  }
}
