#include "daemon/planner/resolve.hpp"

#include "daemon/planner/expand.hpp"
#include "daemon/planner/persistent_volumes.hpp"

namespace interlink::k8s {
namespace {

constexpr std::size_t max_resolved_bytes = 32 << 20;

/// The inputs of one pod, and the bound on what is made of them.
class input_reader {
 public:
  input_reader(const pod_inputs& provided, field pod) : provided_(&provided), pod_(std::move(pod)) {}

  [[nodiscard]] const pod_inputs& provided() const { return *provided_; }

  /// The entries of the object that `name` names. Null if it is missing and `reference` allows that.
  [[nodiscard]] const string_map* find(bool is_secret, const field& name, const field& reference) const {
    const object_name wanted{is_secret, name.required_text()};
    const auto found = provided_->objects.find(wanted);
    if (found != provided_->objects.end()) return &found->second;
    if (reference["optional"].flag()) return nullptr;
    name.refuse(cat(provided_->holder, " no ", wanted.kind(), " ", quote(wanted.name)), fault::not_found);
  }

  [[nodiscard]] std::optional<std::string> downward(const field& source, std::string_view container = {}) const {
    return downward_value(source, pod_, container, provided_->default_limits);
  }

  /// Counts a copy of an entry, of which a small pod could ask for any number.
  std::string copied(const std::string& text, const field& where) {
    resolved_bytes_ += text.size() + 64;
    if (resolved_bytes_ > max_resolved_bytes) where.refuse("the pod's variables and volumes exceed 32 MiB");
    return text;
  }

 private:
  const pod_inputs* provided_;
  field pod_;
  std::size_t resolved_bytes_ = 0;
};

const std::string* find_key(const string_map* entries, const field& key, const field& reference) {
  if (entries == nullptr) return nullptr;
  const auto found = entries->find(key.required_text());
  if (found != entries->end()) return &found->second;
  if (reference["optional"].flag()) return nullptr;
  const auto object = reference["name"].text(reference["secretName"].text());
  key.refuse(cat(quote(key.text()), " is not in ", quote(object)), fault::not_found);
}

std::optional<std::string> variable_value(const input_reader& inputs, const field& item, const string_map& earlier,
                                          const field& container) {
  const auto source = item["valueFrom"];
  if (!source) {
    const lookup value_of = [&](std::string_view name) -> std::optional<std::string_view> {
      const auto found = earlier.find(name);
      if (found == earlier.end()) return std::nullopt;
      return found->second;
    };
    auto value = expand(item["value"].text(), value_of);
    if (!value) item["value"].refuse("expands to more than 1 MiB");
    return value;
  }
  for (const bool is_secret : {false, true}) {
    const auto reference = source[is_secret ? "secretKeyRef" : "configMapKeyRef"];
    if (!reference) continue;
    const auto* value = find_key(inputs.find(is_secret, reference["name"], reference), reference["key"], reference);
    return value != nullptr ? std::optional(*value) : std::nullopt;
  }
  if (source["fileKeyRef"]) return read_file_variable(item).mark();
  auto value = inputs.downward(source, container["name"].text());
  if (!value) source.refuse("must have one of configMapKeyRef, secretKeyRef, fieldRef, resourceFieldRef");
  return value;
}

json::array resolve_env(input_reader& inputs, const field& container) {
  auto env = inputs.provided().service_variables;
  for (const auto& item : container["envFrom"].items()) {
    const bool is_secret = static_cast<bool>(item["secretRef"]);
    const auto reference = item[is_secret ? "secretRef" : "configMapRef"];
    const auto* entries = inputs.find(is_secret, reference["name"], reference);
    if (entries == nullptr) continue;
    for (const auto& [key, value] : *entries) {
      // Binary entries are for volumes.
      if (valid_utf8(value) != value || value.contains('\0')) continue;
      env[item["prefix"].text() + key] = inputs.copied(value, item);
    }
  }
  json::array resolved;
  const auto add = [&resolved](const std::string& name, const std::string& value) {
    resolved.emplace_back(json::object{{"name", name}, {"value", value}});
  };
  for (const auto& item : container["env"].items()) {
    if (item["valueFrom"]["fileKeyRef"]) {
      // The runner reads the file, and falls back on the value so far.
      if (const auto earlier = env.find(item["name"].text()); earlier != env.end())
        add(earlier->first, inputs.copied(earlier->second, item));
      resolved.push_back(item.value());
    }
    const auto value = variable_value(inputs, item, env, container);
    if (!value) continue;
    if (valid_utf8(*value) != *value) item.refuse("a variable must be UTF-8 text");
    env[item["name"].required_text()] = inputs.copied(*value, item);
  }
  for (const auto& [name, value] : env) add(name, value);
  return resolved;
}

json::value with_resolved_env(input_reader& inputs, const field& container) {
  auto resolved = container.value();
  resolved.as_object().erase("envFrom");
  resolved.get_object()["env"] = resolve_env(inputs, container);
  return resolved;
}

json::object wire_object(const std::string& name, const string_map& entries, bool is_secret) {
  json::object text;
  json::object coded;
  for (const auto& [key, value] : entries) {
    const bool plain = !is_secret && valid_utf8(value) == value;
    if (plain) {
      text[key] = value;
    } else {
      coded[key] = to_base64(value);
    }
  }
  json::object object;
  object["metadata"].emplace_object()["name"] = name;
  object["data"] = is_secret ? coded : text;
  if (!is_secret && !coded.empty()) object["binaryData"] = std::move(coded);
  return object;
}

/// Gathers what the pod's volumes need. Each object goes once, with the first container.
class handover {
 public:
  explicit handover(input_reader& inputs) : inputs_(&inputs) {}

  void add(const field& volume) {
    if (const auto source = volume["configMap"]) provide(false, source["name"], source);
    if (const auto source = volume["secret"]) provide(true, source["secretName"], source);
    if (!volume["projected"] && !volume["downwardAPI"]) return;
    const auto name = volume["name"].required_text();
    string_map files;
    project_downward(volume["downwardAPI"], files);
    for (const auto& part : volume["projected"]["sources"].items()) {
      if (const auto source = part["secret"]) {
        provide(true, source["name"], source);
      } else if (part["configMap"]) {
        project_config_map(part["configMap"], files);
      } else if (part["downwardAPI"]) {
        project_downward(part["downwardAPI"], files);
      } else {
        project_token(name, part, files);
      }
    }
    projections_.emplace_back(wire_object(name, files, false));
  }

  json::object take(const std::string& container) {
    return {{"name", container},
            {"configMaps", std::exchange(config_maps_, {})},
            {"secrets", std::exchange(secrets_, {})},
            {"projectedvolumemaps", std::exchange(projections_, {})}};
  }

 private:
  void provide(bool is_secret, const field& name, const field& source) {
    const auto* entries = inputs_->find(is_secret, name, source);
    for (const auto& item : source["items"].items()) find_key(entries, item["key"], source);
    if (entries == nullptr || !handed_.insert(entries).second) return;
    (is_secret ? secrets_ : config_maps_).emplace_back(wire_object(name.text(), *entries, is_secret));
  }

  void project_config_map(const field& source, string_map& files) {
    const auto* entries = inputs_->find(false, source["name"], source);
    const auto items = source["items"].items();
    if (entries != nullptr && items.empty()) {
      for (const auto& [key, value] : *entries) files[key] = inputs_->copied(value, source);
    }
    for (const auto& item : items) {
      const auto* value = find_key(entries, item["key"], source);
      if (value != nullptr) files[item["path"].required_text()] = inputs_->copied(*value, item);
    }
  }

  void project_downward(const field& source, string_map& files) {
    for (const auto& item : source["items"].items()) {
      const auto value = inputs_->downward(item);
      if (!value) item.refuse("must have fieldRef or resourceFieldRef");
      files[item["path"].required_text()] = inputs_->copied(*value, item);
    }
  }

  void project_token(const std::string& volume, const field& part, string_map& files) const {
    const auto source = part["serviceAccountToken"];
    if (!source) part.refuse("only configMap, secret, downwardAPI and serviceAccountToken can be projected");
    const auto& tokens = inputs_->provided().tokens;
    const auto token = tokens.find({volume, source["path"].text()});
    if (token == tokens.end())
      part.refuse("without Kubernetes, only configMap, secret and downwardAPI can be projected");
    files[token->first.second] = token->second;
  }

  input_reader* inputs_;
  std::set<const string_map*> handed_;
  json::array config_maps_;
  json::array secrets_;
  json::array projections_;
};

}  // namespace

json::value resolve_pod(const field& pod, const pod_inputs& provided) {
  input_reader inputs(provided, pod);
  auto resolved = pod.value();
  handover objects(inputs);
  for (const auto& volume : mounted_volumes(pod)) objects.add(volume);
  json::array handed;
  for (const auto* list : {"initContainers", "containers"}) {
    for (std::size_t index = 0; const auto& container : pod["spec"][list].items()) {
      handed.emplace_back(objects.take(container["name"].required_text()));
      resolved.at("spec").at(list).at(index++) = with_resolved_env(inputs, container);
    }
  }
  json::object request{{"pod", std::move(resolved)}, {"container", std::move(handed)}};
  if (!provided.persistent_volumes.empty()) request[plan::persistent_volumes_key] = provided.persistent_volumes;
  return request;
}

json::value resolve_container(const field& pod, const field& container, const pod_inputs& provided) {
  input_reader inputs(provided, pod);
  return with_resolved_env(inputs, container);
}

json::value resolve_volume(const field& pod, const field& volume, const pod_inputs& provided) {
  input_reader inputs(provided, pod);
  handover objects(inputs);
  objects.add(volume);
  json::array handed;
  handed.emplace_back(objects.take(""));
  return json::object{{"pod", pod.value()}, {"container", std::move(handed)}};
}

}  // namespace interlink::k8s
