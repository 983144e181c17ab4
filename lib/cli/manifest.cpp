#include "cli/manifest.hpp"

#include "cli/manifest_fields.hpp"
#include "daemon/config/yaml.hpp"
#include "daemon/planner/resolve.hpp"

namespace interlink::cli {
namespace {

/// The objects of all the files. The readers throw `validation_error`.
class manifests {
 public:
  void add(const json::value& object) {
    const field source(object, "");
    const auto kind = source["kind"].required_text();
    if (kind != "List" && kind != "Pod" && kind != "ConfigMap" && kind != "Secret")
      source["kind"].refuse(quote(kind) + " is not one of Pod, ConfigMap, Secret");
    if (const auto version = source["apiVersion"]; version.text("v1") != "v1") version.refuse("must be v1");
    refuse_unknown_fields(source, kind);
    if (kind == "List") {
      for (const auto& item : source["items"].items()) {
        if (item) add(item.value());
      }
    } else if (kind == "Pod") {
      if (!pod_.is_null()) source["kind"].refuse("this is a second Pod, and only one can be run");
      pod_ = object;
    } else {
      const auto name = source["metadata"]["name"];
      const k8s::object_name key{kind == "Secret", name.required_text()};
      if (!inputs_.objects.emplace(key, k8s::read_entries(source, key.is_secret)).second) {
        name.refuse(cat("there are two of ", kind, " ", quote(name.text())));
      }
    }
  }

  json::value& pod() { return pod_; }
  [[nodiscard]] const k8s::pod_inputs& inputs() const { return inputs_; }

 private:
  json::value pod_;
  k8s::pod_inputs inputs_{.holder = "the files hold"};
};

/// What the API server adds.
void set_server_fields(json::value& pod, const std::string& uid, timestamp now) {
  const auto given = field(pod, "pod")["metadata"];
  const auto stem = given["generateName"].text();
  const auto name = stem.empty() ? given["name"].required_text() : given["name"].text(stem + uid.substr(0, 5));
  const auto namespace_name = given["namespace"].text("default");
  auto& metadata = pod.get_object()["metadata"].get_object();
  metadata["name"] = name;
  metadata["namespace"] = namespace_name;
  metadata["uid"] = uid;
  metadata["creationTimestamp"] = format_time(now);
  pod.get_object()["status"].emplace_object()["phase"] = "Pending";
}

}  // namespace

result<json::value> make_create_request(const std::vector<manifest_file>& files, const std::string& uid,
                                        timestamp now) {
  manifests given;
  std::string pod_place;
  for (const auto& file : files) {
    const auto documents = config::parse_yaml(file.text, file.name);
    if (!documents) return std::unexpected(documents.error());
    for (const auto& document : *documents) {
      const auto place = cat(file.name, ":", document.line, ": ");
      const auto added = try_parse([&] {
        given.add(config::to_json(document));
        return true;
      });
      if (!added) return fail(place + added.error().message, fault::malformed);
      if (pod_place.empty() && !given.pod().is_null()) pod_place = file.name + ": ";
    }
  }
  if (pod_place.empty()) return fail("the files hold no Pod", fault::malformed);
  auto request = try_parse([&] {
    set_server_fields(given.pod(), uid, now);
    auto resolved = k8s::resolve_pod(field(given.pod(), "pod"), given.inputs());
    // The daemon would say the same, but a mistake should show without one.
    k8s::read_pod(field(resolved, "")["pod"]);
    return resolved;
  });
  if (!request) return fail(pod_place + request.error().message, fault::malformed);
  return request;
}

}  // namespace interlink::cli
