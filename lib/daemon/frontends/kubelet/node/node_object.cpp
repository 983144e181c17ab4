#include "daemon/frontends/kubelet/node/node_object.hpp"

#include <algorithm>

#include "daemon/network/objects.hpp"
#include "daemon/planner/labels.hpp"

namespace interlink::kubelet {
namespace {

constexpr std::size_t max_predecessors = 16;

json::object& member_object(json::object& parent, std::string_view key) {
  auto& member = parent[key];
  return member.is_object() ? member.get_object() : member.emplace_object();
}

/// Applies `wanted` to `present`, and returns which entries are then ours. One that another has set, or has changed,
/// is theirs.
string_map reconcile(string_map& present, const string_map& owned, const string_map& wanted) {
  for (const auto& [key, value] : owned) {
    const auto found = present.find(key);
    if (found != present.end() && found->second == value) present.erase(found);
  }
  string_map ours;
  for (const auto& entry : wanted) {
    if (present.insert(entry).second) ours.insert(entry);
  }
  return ours;
}

std::string taint_name(const field& taint) { return cat(taint["key"].text(), ":", taint["effect"].text()); }

string_map taints_of(const field& node) {
  string_map taints;
  for (const auto& each : node["spec"]["taints"].items()) taints[taint_name(each)] = each["value"].text();
  return taints;
}

/// In the Node's own order, and with whatever else those have that it keeps.
json::array taint_list(const field& node, string_map taints) {
  json::array list;
  for (const auto& each : node["spec"]["taints"].items()) {
    const auto found = taints.find(taint_name(each));
    if (found == taints.end() || found->second != each["value"].text()) continue;
    list.push_back(each.value());
    taints.erase(found);
  }
  for (const auto& [name, value] : taints) {
    const auto colon = name.rfind(':');
    json::object taint{{"key", name.substr(0, colon)}, {"effect", name.substr(colon + 1)}};
    if (!value.empty()) taint["value"] = value;
    list.emplace_back(std::move(taint));
  }
  return list;
}

std::optional<field> condition_of(const field& node, std::string_view type) {
  for (const auto& each : node["status"]["conditions"].items()) {
    if (each["type"].text() == type) return each;
  }
  return std::nullopt;
}

string_map desired_labels(const desired_node& desired, const ownership& owned) {
  auto labels = field(desired.described.object, "")["metadata"]["labels"].text_map();
  labels.emplace("kubernetes.io/arch", desired.architecture);
  labels.emplace("kubernetes.io/role", "agent");
  labels.emplace("virtual-node.interlink/type", "virtual-kubelet");
  // A cloud's controller deletes a node for which it finds no machine, and its pods with it. These two can be told.
  labels.emplace("kubernetes.azure.com/managed", "false");
  labels.emplace("components.gke.io/gke-unmanaged-node", "true");
  if (!desired.pod_network.empty()) labels.emplace(packet_link::pool_label, "true");
  if (const auto& hardware = desired.described.hardware_labels) {
    labels.insert(hardware->begin(), hardware->end());
    return labels;
  }
  for (const auto& entry : owned.labels) {
    if (plan::is_hardware_label(entry.first)) labels.insert(entry);
  }
  return labels;
}

string_map desired_taints(const desired_node& desired, const ownership& owned) {
  const field described(desired.described.object, "");
  auto taints = desired.described.knows_taints ? taints_of(described) : owned.taints;
  const auto is_interlinks = [](const auto& entry) { return entry.first.starts_with(cat(interlink_taint, ":")); };
  if (desired.default_taint && std::ranges::none_of(taints, is_interlinks))
    taints[cat(interlink_taint, ":NoSchedule")] = "true";

  const auto outage = cat(outage_taint, ":NoSchedule");
  const auto schedd = condition_of(described, "Ready");
  const auto is_reachable = schedd ? (*schedd)["status"].text() : "Unknown";
  const bool is_out = is_reachable == "Unknown" ? owned.taints.contains(outage) : is_reachable == "False";
  taints.erase(outage);
  if (is_out) taints[outage] = "";
  return taints;
}

/// Agents send their tokens to where the announcement says, so unlike a label it is put right if another changes it.
void set_annotations(json::object& annotations, const desired_node& desired, ownership& owned) {
  for (const auto& key : std::exchange(owned.annotations, {})) annotations.erase(key);
  if (desired.pod_network.empty()) return;
  annotations[packet_link::pool_annotation] = desired.pod_network;
  owned.annotations.emplace_back(packet_link::pool_annotation);
}

/// NetworkUnavailable belongs to the cluster's network plugin or its cloud's route controller, which set it again and
/// again. The pool's condition of that name is about the collector.
void rename_to_collector_reachable(json::object& condition) {
  condition["type"] = "CollectorReachable";
  auto& status = condition["status"];
  if (status != "Unknown") status = status == "True" ? "False" : "True";
}

/// An earlier release has written it, and nobody else would take it back.
bool is_former_collector_condition(const field& condition) {
  constexpr std::array our_reasons{"CollectorReachable", "CollectorUnreachable", "NotChecked"};
  return condition["type"].text() == "NetworkUnavailable" &&
         std::ranges::contains(our_reasons, condition["reason"].text());
}

/// The pool's conditions. A node that is not Ready has its pods evicted, so the schedd's state gets a type of its own.
std::vector<json::object> desired_conditions(const field& described) {
  std::vector<json::object> all;
  for (const auto& each : described["status"]["conditions"].items()) {
    all.push_back(each.value().as_object());
    if (each["type"].text() == "Ready") all.back()["type"] = "ScheddReachable";
    if (each["type"].text() == "NetworkUnavailable") rename_to_collector_reachable(all.back());
  }
  all.push_back({{"type", "Ready"},
                 {"status", "True"},
                 {"reason", "KubeletReady"},
                 {"message", "interlink-htcondor follows its pods"}});
  return all;
}

json::array condition_list(const field& node, const field& described, timestamp now) {
  json::array list;
  strings our_types;
  for (auto& ours : desired_conditions(described)) {
    our_types.emplace_back(ours["type"].as_string());
    const auto before = condition_of(node, our_types.back());
    const bool is_unchanged = before && (*before)["status"].text() == ours["status"].as_string();
    ours["lastTransitionTime"] =
        is_unchanged ? (*before)["lastTransitionTime"].text(format_time(now)) : format_time(now);
    ours["lastHeartbeatTime"] = format_time(now);
    list.emplace_back(std::move(ours));
  }
  for (const auto& each : node["status"]["conditions"].items()) {
    const bool is_ours = std::ranges::contains(our_types, each["type"].text()) || is_former_collector_condition(each);
    if (!is_ours) list.push_back(each.value());
  }
  return list;
}

/// The API server writes 2048Mi as 2Gi, which is no change.
void set_amounts(json::object& amounts, const field& wanted, const strings& formerly_ours) {
  for (const auto& name : formerly_ours) {
    if (!wanted[name]) amounts.erase(name);
  }
  for (const auto& [name, amount] : wanted.members()) {
    const auto present = field(amounts[name], "").text();
    if (k8s::quantity::parse(present) != k8s::quantity::parse(amount.text())) amounts[name] = amount.text();
  }
}

/// kubeadm refuses an upgrade while any node's minor version is too far from the control plane's. This node is tied to
/// none, so it shows the API server's. Empty if `server_version` is no version.
std::string kubelet_version_for(std::string_view server_version) {
  const auto parts = split(server_version, "v.");
  if (parts.size() < 2 || !to_number<unsigned>(parts[0]) || !to_number<unsigned>(parts[1])) return {};
  return cat("v", parts[0], ".", parts[1], ".0+interlink-htcondor." INTERLINK_VERSION);
}

}  // namespace

ownership ownership_of(const field& node) {
  const auto text = node["metadata"]["annotations"][ownership_annotation].text();
  auto owned = stored::decode<ownership>(text).value_or(ownership{});
  owned.version = ownership{}.version;
  // These go into a ClassAd expression.
  if (!is_word(owned.instance, "-")) owned.instance.clear();
  std::erase_if(owned.predecessors, [](const std::string& each) { return !is_word(each, "-"); });
  return owned;
}

bool is_a_real_node(const field& node) { return !node["status"]["nodeInfo"]["bootID"].text().empty(); }

json::object with_our_settings(const json::object& node, const desired_node& desired) {
  const json::value current_value(node);
  const field present(current_value, "");
  auto owned = ownership_of(present);
  auto labels = present["metadata"]["labels"].text_map();
  auto taints = taints_of(present);
  owned.labels = reconcile(labels, owned.labels, desired_labels(desired, owned));
  owned.taints = reconcile(taints, owned.taints, desired_taints(desired, owned));

  const bool takes_over = !owned.instance.empty() && owned.instance != desired.instance;
  if (takes_over && owned.predecessors.size() < max_predecessors) owned.predecessors.push_back(owned.instance);
  if (!takes_over)
    std::erase_if(owned.predecessors, [&](const auto& each) { return std::ranges::contains(desired.retired, each); });
  std::erase(owned.predecessors, desired.instance);
  owned.instance = desired.instance;

  // A resource stays ours until it has left the status, which is written apart.
  std::erase_if(owned.resources, [&](const std::string& name) { return !present["status"]["capacity"][name]; });
  for (const auto& [name, amount] : field(desired.described.object, "")["status"]["capacity"].members()) {
    if (!std::ranges::contains(owned.resources, name)) owned.resources.push_back(name);
  }
  std::ranges::sort(owned.resources);

  auto changed = node;
  auto& metadata = member_object(changed, "metadata");
  auto& listed_labels = metadata["labels"].emplace_object();
  for (const auto& [key, value] : labels) listed_labels[key] = value;
  auto& annotations = member_object(metadata, "annotations");
  set_annotations(annotations, desired, owned);
  annotations[ownership_annotation] = stored::encode(owned);
  auto& spec = member_object(changed, "spec");
  spec["taints"] = taint_list(present, taints);
  if (taints.empty()) spec.erase("taints");
  return changed;
}

json::object with_our_status(const json::object& node, const desired_node& desired, const strings& formerly_ours,
                             timestamp now) {
  const json::value current_value(node);
  const field present(current_value, "");
  const field described(desired.described.object, "");
  auto changed = node;
  auto& status = member_object(changed, "status");
  const bool keeps_its_figures = !desired.described.knows_figures && present["status"]["capacity"]["cpu"];
  for (const auto* list : {"capacity", "allocatable"}) {
    if (!keeps_its_figures) set_amounts(member_object(status, list), described["status"][list], formerly_ours);
  }
  for (const auto* key : {"addresses", "daemonEndpoints"}) {
    if (const auto value = described["status"][key]) status[key] = value.value();
  }
  status["conditions"] = condition_list(present, described, now);
  auto& info = member_object(status, "nodeInfo");
  info["operatingSystem"] = "linux";
  info["architecture"] = desired.architecture;
  info["osImage"] = "HTCondor pool";
  const auto version = kubelet_version_for(desired.server_version);
  if (!version.empty()) info["kubeletVersion"] = version;
  return changed;
}

bool status_differs(json::object left, json::object right) {
  for (auto* node : {&left, &right}) {
    auto& conditions = member_object(*node, "status")["conditions"];
    json::object by_type;
    for (const auto& each : field(conditions, "").items())
      by_type[each["type"].text()] = cat(each["status"].text(), " ", each["reason"].text());
    conditions = std::move(by_type);
  }
  return left["status"] != right["status"];
}

}  // namespace interlink::kubelet
