#pragma once

#include <set>

#include "daemon/planner/pod_spec.hpp"

/// What a pod takes from the rest of its cluster. The readers throw `validation_error`, with `fault::not_found` for an
/// object or a key that may yet come.
namespace interlink::k8s {

/// An object that a pod refers to.
struct object_name {
  bool is_secret = false;
  std::string name;

  [[nodiscard]] std::string_view kind() const { return is_secret ? "Secret" : "ConfigMap"; }
  auto operator<=>(const object_name&) const = default;
};

/// Where a projected token lies: its volume, and its path in that.
using token_place = std::pair<std::string, std::string>;

/// What the node fetches from the API server before a pod can be planned.
struct pod_inputs {
  std::string holder;                         // of the objects, for messages: "the files hold"
  std::map<object_name, string_map> objects;  // each with its entries decoded
  std::map<token_place, std::string> tokens;
  string_map service_variables;
  resource_list default_limits;     // what the job has, where a container states neither limit nor request
  json::object persistent_volumes;  // see `plan::persistent_volumes_key`
};

/// In the plan's order, so without the ephemeral ones.
std::vector<field> all_containers(const field& pod);
/// The decoded entries of a ConfigMap or a Secret.
string_map read_entries(const field& object, bool is_secret);
/// Those that a container mounts. Nothing is fetched for the others.
std::vector<field> mounted_volumes(const field& pod);
std::set<object_name> objects_of_volume(const field& volume);
std::set<object_name> objects_of_variables(const field& container);
/// All that the variables and the mounted volumes name.
std::set<object_name> objects_of_pod(const field& pod);

}  // namespace interlink::k8s
