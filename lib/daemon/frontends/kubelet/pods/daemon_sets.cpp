#include "daemon/frontends/kubelet/pods/daemon_sets.hpp"

namespace interlink::kubelet {

std::optional<field> daemon_set_without_opt_in(const field& pod) {
  const auto metadata = pod["metadata"];
  if (metadata["annotations"][daemon_set_annotation].text() == "run") return std::nullopt;
  for (const auto& owner : metadata["ownerReferences"].items()) {
    if (owner["controller"].flag() && owner["kind"].text() == "DaemonSet") return owner;
  }
  return std::nullopt;
}

json::object patch_to_keep_off(const field& daemon_set) {
  constexpr std::string_view required = "requiredDuringSchedulingIgnoredDuringExecution";
  const json::object not_virtual{{"key", "virtual-node.interlink/type"}, {"operator", "DoesNotExist"}};
  const auto present = daemon_set["spec"]["template"]["spec"]["affinity"]["nodeAffinity"][required];

  // A patch replaces the whole list, and a node needs to match only one of its terms.
  json::array terms;
  for (const auto& term : present["nodeSelectorTerms"].items()) {
    json::array expressions;
    for (const auto& each : term["matchExpressions"].items()) expressions.push_back(each.value());
    const auto fields = term["matchFields"];
    const bool matches_no_node = expressions.empty() && fields.items().empty();
    if (matches_no_node) continue;
    expressions.emplace_back(not_virtual);
    json::object narrowed{{"matchExpressions", std::move(expressions)}};
    if (fields) narrowed["matchFields"] = fields.value();
    terms.emplace_back(std::move(narrowed));
  }
  if (terms.empty()) {
    json::object only_term;
    only_term["matchExpressions"].emplace_array().emplace_back(not_virtual);
    terms.emplace_back(std::move(only_term));
  }

  json::object patch;
  auto& pod_spec = patch["spec"].emplace_object()["template"].emplace_object()["spec"].emplace_object();
  auto& affinity = pod_spec["affinity"].emplace_object()["nodeAffinity"].emplace_object();
  affinity[required].emplace_object()["nodeSelectorTerms"] = std::move(terms);
  return patch;
}

}  // namespace interlink::kubelet
