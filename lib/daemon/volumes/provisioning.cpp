#include "daemon/volumes/provisioning.hpp"

#include <algorithm>

#include "daemon/planner/persistent_volumes.hpp"

namespace interlink::volumes {
namespace {

std::string unsupported_field_of_claim(const field& spec) {
  if (spec["volumeMode"].text() == "Block") return "volumeMode Block";
  for (const auto* const key : {"dataSource", "dataSourceRef", "selector"}) {
    if (spec[key]) return key;
  }
  return spec["volumeAttributesClassName"].text().empty() ? "" : "volumeAttributesClassName";
}

bool matches_topology(const field& term, const string_map& node_labels) {
  return std::ranges::all_of(term["matchLabelExpressions"].items(), [&](const field& expression) {
    const auto label = node_labels.find(expression["key"].text());
    return label != node_labels.end() && std::ranges::contains(expression["values"].texts(), label->second);
  });
}

json::array array_of(const auto& only) {
  json::array list;
  list.emplace_back(only);
  return list;
}

json::object affinity_to(std::string_view node) {
  const json::object expression{{"key", "kubernetes.io/hostname"}, {"operator", "In"}, {"values", array_of(node)}};
  json::object term;
  term["matchExpressions"] = array_of(expression);
  json::object affinity;
  affinity["required"].emplace_object()["nodeSelectorTerms"] = array_of(term);
  return affinity;
}

}  // namespace

std::optional<pending_claim> read_pending_claim(const field& claim) {
  const auto metadata = claim["metadata"];
  const auto annotations = metadata["annotations"];
  const auto spec = claim["spec"];
  // Kubernetes sets it once it has found no existing volume for the claim.
  const bool is_left_to_us = annotations["volume.kubernetes.io/storage-provisioner"].text() == provisioner_name;
  if (!is_left_to_us || !spec["volumeName"].text().empty() || metadata["deletionTimestamp"]) return std::nullopt;
  return pending_claim{.uid = metadata["uid"].required_text(),
                       .name = metadata["name"].required_text(),
                       .namespace_name = metadata["namespace"].required_text(),
                       .class_name = spec["storageClassName"].text(),
                       .selected_node = annotations["volume.kubernetes.io/selected-node"].text(),
                       .size = spec["resources"]["requests"]["storage"].required_text(),
                       .access_modes = spec["accessModes"].texts(),
                       .unsupported_field = unsupported_field_of_claim(spec)};
}

storage_class read_storage_class(const field& object, const string_map& node_labels) {
  const auto terms = object["allowedTopologies"].items();
  const auto matches = [&](const field& term) { return matches_topology(term, node_labels); };
  storage_class found{.uid = object["metadata"]["uid"].required_text(),
                      .names_this_provisioner = object["provisioner"].text() == provisioner_name,
                      .allows_this_node = terms.empty() || std::ranges::any_of(terms, matches),
                      .waits_for_consumer = object["volumeBindingMode"].text() == "WaitForFirstConsumer",
                      .retains = object["reclaimPolicy"].text("Delete") != "Delete"};
  if (!object["parameters"].members().empty()) found.unsupported_field = "parameters";
  if (!object["mountOptions"].items().empty()) found.unsupported_field = "mountOptions";
  return found;
}

bool may_provision(const pending_claim& claim, const config::settings& config) {
  const bool is_for_another_node = !claim.selected_node.empty() && claim.selected_node != config.node.name;
  return config.policy.storage_classes.contains(claim.class_name) && !is_for_another_node;
}

result<bool> should_provision(const pending_claim& claim, const storage_class& of_class) {
  const bool awaits_a_pod = of_class.waits_for_consumer && claim.selected_node.empty();
  if (!of_class.names_this_provisioner || !of_class.allows_this_node || awaits_a_pod) return false;
  if (!claim.unsupported_field.empty())
    return fail(cat("a claim with ", claim.unsupported_field, " is not supported"), fault::malformed);
  if (!of_class.unsupported_field.empty())
    return fail(cat("a StorageClass with ", of_class.unsupported_field, " is not supported"), fault::malformed);
  return true;
}

json::object volume_for(const pending_claim& claim, const storage_class& of_class, std::string_view node,
                        std::string_view root, std::string_view marker) {
  json::object metadata;
  metadata["name"] = claim.volume_name();
  metadata["labels"].emplace_object()[node_label] = node;
  metadata["annotations"].emplace_object()["pv.kubernetes.io/provisioned-by"] = provisioner_name;
  if (!of_class.retains) metadata["finalizers"] = array_of(removal_finalizer);

  // Kubernetes lets nobody change a volume's source, so all that leads to the folder is there.
  const json::object source{
      {"driver", plan::shared_folder_driver},
      {"volumeHandle", plan::folder_name(claim.namespace_name, claim.volume_name())},
      {"volumeAttributes", json::object{{"node", node}, {"directory", root}, {"marker", marker}}}};
  const json::object holder{{"apiVersion", "v1"},
                            {"kind", "PersistentVolumeClaim"},
                            {"namespace", claim.namespace_name},
                            {"name", claim.name},
                            {"uid", claim.uid}};
  json::object spec{{"csi", source},
                    {"claimRef", holder},
                    {"storageClassName", claim.class_name},
                    {"persistentVolumeReclaimPolicy", of_class.retains ? "Retain" : "Delete"},
                    {"nodeAffinity", affinity_to(node)}};
  spec["capacity"].emplace_object()["storage"] = claim.size;
  spec["accessModes"] = json::array(claim.access_modes.begin(), claim.access_modes.end());
  return {{"metadata", std::move(metadata)}, {"spec", std::move(spec)}};
}

}  // namespace interlink::volumes
