#include "daemon/frontends/kubelet/status/repeated_spec.hpp"

#include <algorithm>

namespace interlink::kubelet {
namespace {

/// A status has to fit into its object beside the spec.
constexpr std::size_t max_repeated_bytes = 4096;

json::object resources_to_repeat(const field& resources) {
  json::object repeated;
  for (const auto* list : {"limits", "requests"}) {
    json::object amounts;
    for (const auto& [name, amount] : resources[list].text_map()) {
      if (!amount.empty()) amounts[name] = amount;
    }
    if (!amounts.empty()) repeated[list] = std::move(amounts);
  }
  return repeated;
}

json::array volume_mounts_to_repeat(const field& mounts) {
  json::array repeated;
  for (const auto& mount : mounts.items()) {
    json::object entry{{"name", mount["name"].text()}, {"mountPath", mount["mountPath"].text()}};
    if (mount["readOnly"].flag()) {
      entry["readOnly"] = true;
      entry["recursiveReadOnly"] = mount["recursiveReadOnly"].text("Disabled");
    }
    repeated.emplace_back(std::move(entry));
  }
  return repeated;
}

template <class Container>
shared_text text_to_repeat(const result<Container>& read) {
  if (!read || read->empty()) return {};
  const auto text = to_text(*read);
  if (text.size() > max_repeated_bytes) return {};
  return text;
}

}  // namespace

repeated_spec read_repeated_spec(const field& container) {
  const auto resources = try_parse([&] { return resources_to_repeat(container["resources"]); });
  const auto mounts = try_parse([&] { return volume_mounts_to_repeat(container["volumeMounts"]); });
  return {text_to_repeat(resources), text_to_repeat(mounts)};
}

void resolve_recursive_read_only(repeated_spec& repeated, bool is_enabled) {
  if (!repeated.volume_mounts.str().contains("IfPossible")) return;
  auto mounts = parse_json(repeated.volume_mounts);
  if (!mounts) return;
  for (auto& mount : mounts->as_array()) {
    auto* const mode = mount.as_object().if_contains("recursiveReadOnly");
    if (mode != nullptr && *mode == "IfPossible") *mode = is_enabled ? "Enabled" : "Disabled";
  }
  repeated.volume_mounts = to_text(*mounts);
}

void write_repeated_spec(const repeated_spec& repeated, json::object& container_status) {
  if (const auto resources = parse_json(repeated.resources)) {
    container_status["resources"] = *resources;
    if (const auto requests = field(*resources, "")["requests"])
      container_status["allocatedResources"] = requests.value();
  }
  if (const auto mounts = parse_json(repeated.volume_mounts)) container_status["volumeMounts"] = *mounts;
}

}  // namespace interlink::kubelet
