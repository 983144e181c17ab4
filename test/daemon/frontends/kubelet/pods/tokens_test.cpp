#include "daemon/frontends/kubelet/pods/tokens.hpp"

#include "daemon/frontends/kubelet/pods/admission.hpp"
#include "support/property.hpp"

using namespace interlink;

namespace {

/// Its volumes a and b project a token at each of their paths, and then the pod's name at `name_path`.
json::value pod_with_tokens(const std::set<k8s::token_place>& places, const std::string& name_path) {
  json::array volumes;
  json::array mounts;
  for (const std::string name : {"a", "b"}) {
    json::array sources;
    for (const auto& [volume, path] : places) {
      if (volume == name) sources.push_back(json::object{{"serviceAccountToken", json::object{{"path", path}}}});
    }
    const json::object item{{"path", name_path}, {"fieldRef", json::object{{"fieldPath", "metadata.name"}}}};
    sources.push_back(json::object{{"downwardAPI", json::object{{"items", json::array{item}}}}});
    volumes.push_back(json::object{{"name", name}, {"projected", json::object{{"sources", sources}}}});
    mounts.push_back(json::object{{"name", name}, {"mountPath", "/" + name}});
  }
  const json::object container{{"name", "main"}, {"image", "busybox"}, {"volumeMounts", mounts}};
  return json::object{{"metadata", json::object{{"name", "pod"}, {"namespace", "team"}, {"uid", "u"}}},
                      {"spec", json::object{{"containers", json::array{container}}, {"volumes", volumes}}}};
}

}  // namespace

TEST_CASE("a plan that gets its tokens later is the same as one that was made with them") {
  for_all([] {
    const auto any_path = rc::gen::element<std::string>("token", "./other", "deep/token", "deep//more", "name");
    const auto any_place = rc::gen::pair(rc::gen::element<std::string>("a", "b"), any_path);
    const auto drawn = *rc::gen::container<std::vector<k8s::token_place>>(any_place);
    const auto document = pod_with_tokens({drawn.begin(), drawn.end()}, *any_path);
    const field pod(document, "pod");
    const auto plan_with = [&pod](std::map<k8s::token_place, std::string> tokens) {
      const config::settings config;
      return kubelet::plan_admitted(pod, {.tokens = std::move(tokens)}, {}, config).value().plan;
    };
    kubelet::issued_tokens issued{.renew_at = 7};
    for (const auto& place : drawn) issued.by_place[place] = cat("for ", place.first, " ", place.second);
    auto expected = plan_with(issued.by_place);
    expected.refresh_after = issued.renew_at;

    const auto pending = kubelet::tokens_of(pod, k8s::mounted_volumes(pod));
    auto deferred = plan_with(kubelet::token_placeholders(pending));
    deferred.pending_tokens = pending;
    auto stored = plan::decode(plan::encode(deferred)).value();
    kubelet::fill_in_tokens(stored, issued);
    RC_ASSERT(plan::encode(stored) == plan::encode(expected));
  });
}
