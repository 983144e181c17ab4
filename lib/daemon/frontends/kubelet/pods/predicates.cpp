#include "daemon/frontends/kubelet/pods/predicates.hpp"

#include <algorithm>

#include "common/k8s/quantity.hpp"
#include "daemon/frontends/kubelet/pods/daemon_sets.hpp"
#include "daemon/planner/labels.hpp"

namespace interlink::kubelet {
namespace {

/// The planner turns these into the job's requirements, so they are for the execute machine to meet.
bool is_label_of_machines(std::string_view key) {
  return plan::is_hardware_label(key) || key == "kubernetes.io/arch" || key == "beta.kubernetes.io/arch";
}

/// Kubernetes' NodeSelectorRequirement.
bool meets_requirement(const field& requirement, const string_map& labels) {
  const auto key = requirement["key"].text();
  if (is_label_of_machines(key)) return true;
  const auto found = labels.find(key);
  const auto how = requirement["operator"].text();
  if (found == labels.end()) return how == "NotIn" || how == "DoesNotExist";

  const auto values = requirement["values"].texts();
  if (how == "Exists") return true;
  if (how == "In") return std::ranges::contains(values, found->second);
  if (how == "NotIn") return !std::ranges::contains(values, found->second);
  const auto number = to_number(found->second);
  const auto bound = to_number(join(values, ","));
  if (!number || !bound) return false;
  return (how == "Gt" && *number > *bound) || (how == "Lt" && *number < *bound);
}

/// Kubernetes' NodeSelectorTerm, of which an empty one matches no node.
bool matches_selector_term(const field& term, const node_traits& node) {
  const auto on_labels = term["matchExpressions"].items();
  const auto on_fields = term["matchFields"].items();
  if (on_labels.empty() && on_fields.empty()) return false;
  const string_map fields{{"metadata.name", node.name}};
  return std::ranges::all_of(on_labels, [&](const field& each) { return meets_requirement(each, node.labels); }) &&
         std::ranges::all_of(on_fields, [&](const field& each) { return meets_requirement(each, fields); });
}

void check_node_affinity(const field& spec, const node_traits& node) {
  for (const auto& [key, wanted] : spec["nodeSelector"].text_map()) {
    const auto found = node.labels.find(key);
    const bool is_met = is_label_of_machines(key) || (found != node.labels.end() && found->second == wanted);
    if (!is_met) spec["nodeSelector"].refuse(cat("the node lacks the label ", quote(cat(key, "=", wanted))));
  }
  const auto affinity = spec["affinity"]["nodeAffinity"];
  const auto required = affinity["requiredDuringSchedulingIgnoredDuringExecution"];
  const auto matches = [&node](const field& term) { return matches_selector_term(term, node); };
  if (required && std::ranges::none_of(required["nodeSelectorTerms"].items(), matches))
    affinity.refuse("the node matches none of the required terms");
}

/// The API server lets nobody request huge pages without a limit of the same amount.
void check_huge_pages(const field& resources, const node_traits& node) {
  for (const auto& [name, amount] : resources["limits"].members()) {
    if (!name.starts_with("hugepages-") || node.resources.contains(name)) continue;
    if (k8s::quantity::parse(amount.text()) != k8s::quantity()) amount.refuse("the node has none");
  }
}

void check_operating_system(const field& name) {
  if (name && name.text() != "linux") name.refuse("the node runs linux");
}

void check_daemon_set(const field& pod) {
  if (!daemon_set_without_opt_in(pod)) return;
  pod["metadata"]["annotations"][daemon_set_annotation].refuse(
      "must be \"run\" for a DaemonSet's pod to get an HTCondor job; `interlink-htcondor check` prints the patch that "
      "keeps the DaemonSet off this node",
      fault::forbidden);
}

}  // namespace

result<> check_predicates(const field& pod, const node_traits& node) {
  const auto checked = try_parse([&] {
    const auto spec = pod["spec"];
    check_daemon_set(pod);
    check_operating_system(pod["metadata"]["labels"]["kubernetes.io/os"]);
    check_operating_system(spec["os"]["name"]);
    check_huge_pages(spec["resources"], node);
    for (const auto* list : {"initContainers", "containers"}) {
      for (const auto& container : spec[list].items()) check_huge_pages(container["resources"], node);
    }
    check_node_affinity(spec, node);
    return true;
  });
  if (!checked) return std::unexpected(checked.error());
  return {};
}

}  // namespace interlink::kubelet
