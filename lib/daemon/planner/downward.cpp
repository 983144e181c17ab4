#include <algorithm>

#include "daemon/planner/pod_spec.hpp"

namespace interlink::k8s {
namespace {

std::string field_value(const field& reference, const field& pod) {
  const auto path = reference["fieldPath"].required_text();
  std::string_view rest = path;
  const auto section = take_until(rest, '.');
  const auto name = take_until(rest, '[');
  if (section != "metadata" && section != "spec" && section != "status") reference.refuse("names no field of a pod");
  const auto source = pod[section][name];
  if (name == "labels" || name == "annotations") {
    if (rest.size() > 3) return source[rest.substr(1, rest.size() - 3)].text();
    strings lines;
    for (const auto& [key, value] : source.text_map()) lines.push_back(cat(key, "=", json_string(value)));
    return join(lines, "\n");
  }
  if (name == "podIPs" || name == "hostIPs") return pod[section][name.substr(0, name.size() - 1)].text();
  return source.text();
}

/// Reads only the one resource, since a pod may have as many references as resources.
quantity stated_amount(const field& resources, const field& pod_resources, std::string_view section,
                       std::string_view name, const resource_list& default_limits) {
  if (const auto stated = resources[section][name]) return read_quantity(stated);
  if (section == "limits") {
    if (const auto of_the_pod = pod_resources["limits"][name]) return read_quantity(of_the_pod);
    if (const auto of_the_pod = pod_resources["requests"][name]) return read_quantity(of_the_pod);
  }
  // Without a limit a kubelet gives the node's size. Here the request is what the job has.
  if (const auto requested = resources["requests"][name]) return read_quantity(requested);
  const auto usual = default_limits.find(name);
  return section == "limits" && usual != default_limits.end() ? usual->second : quantity();
}

std::string resource_value(const field& reference, const field& pod, std::string_view container,
                           const resource_list& default_limits) {
  const auto resource = reference["resource"].required_text();
  std::string_view name = resource;
  const auto section = take_until(name, '.');
  const auto divisor = quantity::parse(reference["divisor"].text("1")).value_or(quantity());
  const auto wanted = reference["containerName"].text(container);
  for (const auto* list : {"containers", "initContainers", "ephemeralContainers"}) {
    for (const auto& item : pod["spec"][list].items()) {
      if (item["name"].text() != wanted) continue;
      const auto amount = stated_amount(item["resources"], pod["spec"]["resources"], section, name, default_limits);
      if (divisor == quantity() || divisor >= quantity::of(1)) return cat(amount.ceil(std::max(divisor.floor(), 1L)));
      return cat(amount.thousandths());
    }
  }
  reference["containerName"].refuse("names no container of the pod");
}

}  // namespace

std::optional<std::string> downward_value(const field& source, const field& pod, std::string_view container,
                                          const resource_list& default_limits) {
  if (const auto reference = source["fieldRef"]) return field_value(reference, pod);
  if (const auto reference = source["resourceFieldRef"])
    return resource_value(reference, pod, container, default_limits);
  return std::nullopt;
}

}  // namespace interlink::k8s
