#include "daemon/planner/inputs.hpp"

namespace interlink::k8s {
namespace {

void note_name(std::set<object_name>& names, bool is_secret, const field& name) {
  if (name) names.insert({is_secret, name.required_text()});
}

}  // namespace

std::vector<field> all_containers(const field& pod) {
  auto all = pod["spec"]["initContainers"].items();
  std::ranges::move(pod["spec"]["containers"].items(), std::back_inserter(all));
  return all;
}

string_map read_entries(const field& object, bool is_secret) {
  string_map entries;
  for (const auto& [key, value] : object[is_secret ? "data" : "binaryData"].members()) {
    auto bytes = from_base64(value.text());
    if (!bytes) value.refuse("is not base64");
    entries[key] = std::move(*bytes);
  }
  for (const auto& [key, value] : object[is_secret ? "stringData" : "data"].members()) entries[key] = value.text();
  return entries;
}

std::vector<field> mounted_volumes(const field& pod) {
  std::set<std::string> mounted;
  for (const auto& container : all_containers(pod)) {
    for (const auto& mount : container["volumeMounts"].items()) mounted.insert(mount["name"].text());
  }
  auto volumes = pod["spec"]["volumes"].items();
  std::erase_if(volumes, [&](const field& volume) { return !mounted.contains(volume["name"].text()); });
  return volumes;
}

std::set<object_name> objects_of_volume(const field& volume) {
  std::set<object_name> names;
  note_name(names, false, volume["configMap"]["name"]);
  note_name(names, true, volume["secret"]["secretName"]);
  for (const auto& part : volume["projected"]["sources"].items()) {
    note_name(names, false, part["configMap"]["name"]);
    note_name(names, true, part["secret"]["name"]);
  }
  return names;
}

std::set<object_name> objects_of_variables(const field& container) {
  std::set<object_name> names;
  for (const auto& item : container["envFrom"].items()) {
    note_name(names, false, item["configMapRef"]["name"]);
    note_name(names, true, item["secretRef"]["name"]);
  }
  for (const auto& item : container["env"].items()) {
    note_name(names, false, item["valueFrom"]["configMapKeyRef"]["name"]);
    note_name(names, true, item["valueFrom"]["secretKeyRef"]["name"]);
  }
  return names;
}

std::set<object_name> objects_of_pod(const field& pod) {
  std::set<object_name> names;
  for (const auto& volume : mounted_volumes(pod)) names.merge(objects_of_volume(volume));
  for (const auto& container : all_containers(pod)) names.merge(objects_of_variables(container));
  return names;
}

}  // namespace interlink::k8s
