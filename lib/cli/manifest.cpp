#include "cli/manifest.hpp"

#include <set>

#include "config/yaml.hpp"
#include "kube/expand.hpp"
#include "kube/pod.hpp"

namespace interlink::cli {
namespace {

constexpr std::size_t max_resolved_bytes = 32 << 20;

/// The objects of all the files. The readers throw `refusal`.
class manifests {
 public:
  void add(const json::value& object) {
    const field source(object, "");
    const auto kind = source["kind"].required_text();
    if (kind == "List") {
      for (const auto& item : source["items"].items()) {
        if (item) add(*item.value());
      }
    } else if (kind == "Pod") {
      if (!pod_.is_null()) source["kind"].refuse("this is a second Pod, and only one can be run");
      pod_ = object;
    } else if (kind == "ConfigMap" || kind == "Secret") {
      const auto name = source["metadata"]["name"];
      if (!objects_.emplace(cat(kind, "/", name.required_text()), read_entries(source, kind == "Secret")).second) {
        name.refuse(cat("there are two of ", kind, " ", quote(name.text())));
      }
    } else {
      source["kind"].refuse(quote(kind) + " is not one of Pod, ConfigMap, Secret");
    }
  }

  json::value& pod() { return pod_; }

  /// The decoded entries of the object that `name` names. Null if it is missing and `reference` allows that.
  [[nodiscard]] const string_map* find(std::string_view kind, const field& name, const field& reference) const {
    const auto found = objects_.find(cat(kind, "/", name.required_text()));
    if (found != objects_.end()) return &found->second;
    if (reference["optional"].flag()) return nullptr;
    name.refuse(cat("the files hold no ", kind, " ", quote(name.text())));
  }

  /// Counts a copy of an entry, of which a small file could ask for any number.
  std::string copied(const std::string& text, const field& where) {
    resolved_bytes_ += text.size() + 64;
    if (resolved_bytes_ > max_resolved_bytes) where.refuse("the pod's variables and volumes exceed 32 MiB");
    return text;
  }

 private:
  static string_map read_entries(const field& source, bool secret) {
    string_map entries;
    for (const auto& [key, value] : source[secret ? "data" : "binaryData"].members()) {
      auto bytes = from_base64(value.text());
      if (!bytes) value.refuse("is not base64");
      entries[key] = std::move(*bytes);
    }
    for (const auto& [key, value] : source[secret ? "stringData" : "data"].members()) entries[key] = value.text();
    return entries;
  }

  json::value pod_;
  std::map<std::string, string_map> objects_;
  std::size_t resolved_bytes_ = 0;
};

const std::string* find_key(const string_map* entries, const field& key, const field& reference) {
  if (entries == nullptr) return nullptr;
  const auto found = entries->find(key.required_text());
  if (found != entries->end()) return &found->second;
  if (reference["optional"].flag()) return nullptr;
  key.refuse(cat(quote(key.text()), " is not in ", quote(reference["name"].text())));
}

std::optional<std::string> variable_value(const manifests& given, const field& item, const string_map& earlier,
                                          const field& container, const field& pod) {
  const auto source = item["valueFrom"];
  if (!source) {
    const kube::lookup value_of = [&](std::string_view name) -> std::optional<std::string_view> {
      const auto found = earlier.find(name);
      if (found == earlier.end()) return std::nullopt;
      return found->second;
    };
    auto value = kube::expand(item["value"].text(), value_of);
    if (!value) item["value"].refuse("expands to more than 1 MiB");
    return value;
  }
  for (const auto& [key, kind] : {std::pair{"configMapKeyRef", "ConfigMap"}, {"secretKeyRef", "Secret"}}) {
    const auto reference = source[key];
    if (!reference) continue;
    const auto* value = find_key(given.find(kind, reference["name"], reference), reference["key"], reference);
    return value != nullptr ? std::optional(*value) : std::nullopt;
  }
  auto value = kube::downward_value(source, pod, container["name"].text());
  if (!value) source.refuse("must have one of configMapKeyRef, secretKeyRef, fieldRef, resourceFieldRef");
  return value;
}

json::array resolve_env(manifests& given, const field& container, const field& pod) {
  string_map env;
  for (const auto& item : container["envFrom"].items()) {
    const bool secret = static_cast<bool>(item["secretRef"]);
    const auto reference = item[secret ? "secretRef" : "configMapRef"];
    const auto* entries = given.find(secret ? "Secret" : "ConfigMap", reference["name"], reference);
    if (entries == nullptr) continue;
    for (const auto& [key, value] : *entries) {
      // Binary entries are for volumes.
      if (valid_utf8(value) != value || value.contains('\0')) continue;
      env[item["prefix"].text() + key] = given.copied(value, item);
    }
  }
  for (const auto& item : container["env"].items()) {
    const auto value = variable_value(given, item, env, container, pod);
    if (!value) continue;
    if (valid_utf8(*value) != *value) item.refuse("a variable must be UTF-8 text");
    env[item["name"].required_text()] = given.copied(*value, item);
  }
  json::array resolved;
  for (const auto& [name, value] : env) resolved.emplace_back(json::object{{"name", name}, {"value", value}});
  return resolved;
}

json::object wire_object(const std::string& name, const string_map& entries, bool secret) {
  json::object text;
  json::object coded;
  for (const auto& [key, value] : entries) {
    const bool plain = !secret && valid_utf8(value) == value;
    (plain ? text : coded)[key] = plain ? value : to_base64(value);
  }
  json::object object;
  object["metadata"].emplace_object()["name"] = name;
  object["data"] = secret ? coded : text;
  if (!secret && !coded.empty()) object["binaryData"] = std::move(coded);
  return object;
}

/// Gathers what the pod's volumes need. Each object goes once, with the first container.
class handover {
 public:
  handover(manifests& given, field pod) : given_(&given), pod_(std::move(pod)) {}

  void add(const field& volume) {
    if (const auto source = volume["configMap"]) hand("ConfigMap", source["name"], source);
    if (const auto source = volume["secret"]) hand("Secret", source["secretName"], source);
    if (!volume["projected"] && !volume["downwardAPI"]) return;
    string_map files;
    project_downward(volume["downwardAPI"], files);
    for (const auto& part : volume["projected"]["sources"].items()) {
      if (const auto source = part["secret"]) {
        hand("Secret", source["name"], source);
      } else if (part["configMap"]) {
        project_config_map(part["configMap"], files);
      } else if (part["downwardAPI"]) {
        project_downward(part["downwardAPI"], files);
      } else {
        part.refuse("without Kubernetes, only configMap, secret and downwardAPI can be projected");
      }
    }
    projections_.emplace_back(wire_object(volume["name"].required_text(), files, false));
  }

  json::object take(const std::string& container) {
    return {{"name", container},
            {"configMaps", std::exchange(config_maps_, {})},
            {"secrets", std::exchange(secrets_, {})},
            {"projectedvolumemaps", std::exchange(projections_, {})}};
  }

 private:
  void hand(std::string_view kind, const field& name, const field& source) {
    const auto* entries = given_->find(kind, name, source);
    if (entries == nullptr || !handed_.insert(entries).second) return;
    (kind == "Secret" ? secrets_ : config_maps_).emplace_back(wire_object(name.text(), *entries, kind == "Secret"));
  }

  void project_config_map(const field& source, string_map& files) {
    const auto* entries = given_->find("ConfigMap", source["name"], source);
    const auto items = source["items"].items();
    if (entries != nullptr && items.empty()) {
      for (const auto& [key, value] : *entries) files[key] = given_->copied(value, source);
    }
    for (const auto& item : items) {
      const auto* value = find_key(entries, item["key"], source);
      if (value != nullptr) files[item["path"].required_text()] = given_->copied(*value, item);
    }
  }

  void project_downward(const field& source, string_map& files) {
    for (const auto& item : source["items"].items()) {
      const auto value = kube::downward_value(item, pod_);
      if (!value) item.refuse("must have fieldRef or resourceFieldRef");
      files[item["path"].required_text()] = given_->copied(*value, item);
    }
  }

  manifests* given_;
  field pod_;
  std::set<const string_map*> handed_;
  json::array config_maps_;
  json::array secrets_;
  json::array projections_;
};

/// What the API server adds.
void admit(json::value& pod, const std::string& uid, timestamp now) {
  const auto given = field(pod, "pod")["metadata"];
  const auto stem = given["generateName"].text();
  const auto name = stem.empty() ? given["name"].required_text() : given["name"].text(stem + uid.substr(0, 5));
  const auto space = given["namespace"].text("default");
  auto& metadata = pod.get_object()["metadata"].get_object();
  metadata["name"] = name;
  metadata["namespace"] = space;
  metadata["uid"] = uid;
  metadata["creationTimestamp"] = format_time(now);
  pod.get_object()["status"].emplace_object()["phase"] = "Pending";
}

json::value resolve_pod(manifests& given) {
  const field pod(given.pod(), "pod");
  auto resolved = given.pod();
  handover objects(given, pod);
  for (const auto& volume : pod["spec"]["volumes"].items()) objects.add(volume);
  json::array handed;
  for (const auto* list : {"initContainers", "containers"}) {
    for (std::size_t index = 0; const auto& container : pod["spec"][list].items()) {
      handed.emplace_back(objects.take(container["name"].required_text()));
      auto& target = resolved.at("spec").at(list).at(index++).get_object();
      target.erase("envFrom");
      target["env"] = resolve_env(given, container, pod);
    }
  }
  // The daemon would say the same, but a mistake should show without one.
  kube::read_pod(field(resolved, "pod"));
  return json::object{{"pod", std::move(resolved)}, {"container", std::move(handed)}};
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
      const auto added = reading([&] {
        given.add(config::to_json(document));
        return true;
      });
      if (!added) return fail(place + added.error().message, fault::malformed);
      if (pod_place.empty() && !given.pod().is_null()) pod_place = file.name + ": ";
    }
  }
  if (pod_place.empty()) return fail("the files hold no Pod", fault::malformed);
  auto request = reading([&] {
    admit(given.pod(), uid, now);
    return resolve_pod(given);
  });
  if (!request) return fail(pod_place + request.error().message, fault::malformed);
  return request;
}

}  // namespace interlink::cli
