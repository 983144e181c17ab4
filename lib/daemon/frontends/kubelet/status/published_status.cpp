#include "daemon/frontends/kubelet/status/published_status.hpp"

#include <algorithm>

namespace interlink::kubelet {
namespace {

/// In the order of `condition_type`.
constexpr std::array<std::string_view, condition_type_count> condition_type_names{
    "PodScheduled", "PodReadyToStartContainers", "Initialized",      "ContainersReady",
    "Ready",        "DisruptionTarget",          "PodResizePending", "PodResizeInProgress"};
/// In the order of `condition_status`.
constexpr std::array<std::string_view, 4> condition_status_names{"", "True", "False", "Unknown"};

constexpr std::string_view container_id_scheme = "htcondor://";

std::string format_container_id(std::uint64_t id) {
  constexpr std::size_t digits = 16;
  if (id == 0) return {};
  const auto hex = to_hex(id);
  return cat(container_id_scheme, std::string(digits - hex.size(), '0'), hex);
}

std::uint64_t read_container_id(const field& source) {
  const auto text = source.text();
  if (!text.starts_with(container_id_scheme)) return 0;
  return to_number<std::uint64_t>(std::string_view(text).substr(container_id_scheme.size()), 16).value_or(0);
}

timestamp read_status_time(const field& source) { return whole_seconds(parse_time(source.text()).value_or(0)); }

std::optional<pods::pod_phase> read_pod_phase(const field& source) {
  using enum pods::pod_phase;
  const auto name = source.text("Pending");
  for (const auto phase : {pending, running, succeeded, failed}) {
    if (name == pods::name_of(phase)) return phase;
  }
  return std::nullopt;
}

published_state read_container_state(const field& source) {
  if (const auto details = source["terminated"]) {
    return {.phase = journal::phase::terminated,
            .exit_code = static_cast<int>(details["exitCode"].number(0, INT32_MIN)),
            .reason = details["reason"].text(),
            .message = details["message"].text(),
            .started_at = read_status_time(details["startedAt"]),
            .finished_at = read_status_time(details["finishedAt"]),
            .container_id = read_container_id(details["containerID"])};
  }
  if (const auto details = source["running"])
    return {.phase = journal::phase::running, .started_at = read_status_time(details["startedAt"])};
  if (const auto details = source["waiting"])
    return {.phase = journal::phase::waiting, .reason = details["reason"].text(), .message = details["message"].text()};
  return {};
}

/// Unlike `field::items` it has no bound on their number, since others may write any number into a status.
std::vector<field> unbounded_items(const field& list) {
  std::vector<field> items;
  if (!list) return items;
  if (!list.value().is_array()) list.refuse("must be a list");
  for (const auto& item : list.value().get_array()) items.emplace_back(item, list.path());
  return items;
}

std::vector<published_container> read_container_statuses(const field& list) {
  std::vector<published_container> containers;
  for (const auto& each : unbounded_items(list)) {
    containers.push_back({.name = each["name"].text(),
                          .image = each["image"].text(),
                          .image_id = each["imageID"].text(),
                          .state = read_container_state(each["state"]),
                          .last_state = read_container_state(each["lastState"]),
                          .restart_count = each["restartCount"].number(0, INT32_MIN),
                          .ready = each["ready"].flag(),
                          .started = each["started"].flag(),
                          .container_id = read_container_id(each["containerID"]),
                          .repeated = read_repeated_spec(each)});
  }
  return containers;
}

condition_status read_condition_status(const field& source) {
  const auto name = source.text();
  if (name == "True") return condition_status::is_true;
  return name == "False" ? condition_status::is_false : condition_status::unknown;
}

pod_conditions read_pod_conditions(const field& list) {
  pod_conditions conditions;
  for (const auto& each : unbounded_items(list)) {
    const auto index = std::ranges::find(condition_type_names, each["type"].text()) - condition_type_names.begin();
    if (index == std::ssize(condition_type_names)) continue;
    const auto type = static_cast<condition_type>(index);
    // The scheduler and the eviction API set this one too.
    if (type == condition_type::disruption_target && each["reason"].text() != termination_by_kubelet) continue;
    conditions[type] = {read_condition_status(each["status"]), each["reason"].text(), each["message"].text(),
                        read_status_time(each["lastTransitionTime"])};
  }
  return conditions;
}

std::string optional_time(timestamp time) { return time != 0 ? format_time(time) : ""; }

json::object container_state_json(const published_state& state) {
  if (!state.phase) return {};
  if (state.phase == journal::phase::running)
    return {{"running", json::object{{"startedAt", format_time(state.started_at)}}}};
  json::object details{{"reason", state.reason.str()}, {"message", state.message.str()}};
  if (state.phase == journal::phase::waiting) return {{"waiting", std::move(details)}};
  details["exitCode"] = state.exit_code;
  details["startedAt"] = optional_time(state.started_at);
  details["finishedAt"] = format_time(state.finished_at);
  details["containerID"] = format_container_id(state.container_id);
  return {{"terminated", std::move(details)}};
}

json::array container_statuses_json(const std::vector<published_container>& containers) {
  json::array list;
  for (const auto& each : containers) {
    json::object entry{{"name", each.name.str()},
                       {"containerID", format_container_id(each.container_id)},
                       {"image", each.image.str()},
                       {"imageID", each.image_id.str()},
                       {"state", container_state_json(each.state)},
                       {"lastState", container_state_json(each.last_state)},
                       {"ready", each.ready},
                       {"started", each.started},
                       {"restartCount", each.restart_count}};
    write_repeated_spec(each.repeated, entry);
    list.emplace_back(std::move(entry));
  }
  return list;
}

json::object pod_conditions_json(const pod_conditions& conditions) {
  json::object by_type;
  for (std::size_t index = 0; index < condition_type_count; ++index) {
    const auto& each = conditions.by_type.at(index);
    by_type[condition_type_names.at(index)] =
        json::object{{"status", condition_status_names.at(std::to_underlying(each.status))},
                     {"reason", each.reason.str()},
                     {"message", each.message.str()},
                     {"lastTransitionTime", optional_time(each.last_transition)}};
  }
  return by_type;
}

bool is_blank(const json::value& value) {
  if (value.is_string()) return value.get_string().empty();
  if (value.is_array()) return value.get_array().empty();
  if (value.is_object()) return value.get_object().empty();
  return value.is_null();
}

/// Drops what is null or empty, as the API server mostly does.
void prune(json::object& object) {
  for (auto member = object.begin(); member != object.end();) {
    auto& value = member->value();
    if (value.is_object()) prune(value.get_object());
    if (value.is_array()) {
      for (auto& item : value.get_array()) {
        if (item.is_object()) prune(item.get_object());
      }
    }
    member = is_blank(value) ? object.erase(member) : member + 1;
  }
}

/// `desired`, with a null for each member that only `current` has.
json::object with_removals(const field& current, const field& desired) {
  json::object changes;
  for (const auto& [key, value] : current.members()) changes[key] = nullptr;
  for (const auto& [key, value] : desired.members()) changes[key] = value.value();
  return changes;
}

/// These lists are merged by address unless they are told otherwise.
json::value address_list(const field& address) {
  if (!address) return nullptr;
  return json::array{json::object{{"ip", address.text()}}, json::object{{"$patch", "replace"}}};
}

}  // namespace

published_status read_published_status(const field& pod) {
  const auto status = pod["status"];
  const auto annotations = pod["metadata"]["annotations"];
  return {.phase = read_pod_phase(status["phase"]),
          .reason = status["reason"].text(),
          .message = status["message"].text(),
          .start_time = read_status_time(status["startTime"]),
          .host_ip = status["hostIP"].text(),
          .pod_ip = status["podIP"].text(),
          .conditions = read_pod_conditions(status["conditions"]),
          .init_containers = read_container_statuses(status["initContainerStatuses"]),
          .containers = read_container_statuses(status["containerStatuses"]),
          .ephemeral_containers = read_container_statuses(status["ephemeralContainerStatuses"]),
          .instance = annotations[instance_annotation].text(),
          .job = annotations[job_annotation].text(),
          .machine = annotations[machine_annotation].text(),
          .observed_generation = status["observedGeneration"].number(0, INT64_MIN, INT64_MAX)};
}

json::object to_json(const published_status& status) {
  const json::object annotations{{instance_annotation, status.instance.str()},
                                 {job_annotation, status.job},
                                 {machine_annotation, status.machine.str()}};
  json::object object{{"phase", status.phase ? pods::name_of(*status.phase) : "Unknown"},
                      {"reason", status.reason.str()},
                      {"message", status.message.str()},
                      {"startTime", optional_time(status.start_time)},
                      {"hostIP", status.host_ip.str()},
                      {"podIP", status.pod_ip.str()},
                      {"conditions", pod_conditions_json(status.conditions)},
                      {"initContainerStatuses", container_statuses_json(status.init_containers)},
                      {"containerStatuses", container_statuses_json(status.containers)},
                      {"ephemeralContainerStatuses", container_statuses_json(status.ephemeral_containers)},
                      {"annotations", annotations}};
  if (status.observed_generation != 0) object["observedGeneration"] = status.observed_generation;
  prune(object);
  return object;
}

json::object status_patch(const std::string& uid, const published_status& current, const published_status& desired) {
  const json::value current_json(to_json(current));
  const json::value desired_json(to_json(desired));
  const field before(current_json, "");
  const field after(desired_json, "");

  auto status = with_removals(before, after);
  status.erase("annotations");
  json::array conditions;
  for (const auto& [type, condition] : after["conditions"].members()) {
    auto changes = with_removals(before["conditions"][type], condition);
    changes["type"] = type;
    if (desired.observed_generation != 0) changes["observedGeneration"] = desired.observed_generation;
    conditions.emplace_back(std::move(changes));
  }
  for (const auto* type : {"PodResizePending", "PodResizeInProgress"}) {
    if (before["conditions"][type] && !after["conditions"][type])
      conditions.emplace_back(json::object{{"type", type}, {"$patch", "delete"}});
  }
  status["conditions"] = std::move(conditions);
  for (const auto* key : {"hostIP", "podIP"}) {
    if (before[key].text() == after[key].text()) continue;
    const bool is_first = !before[key];
    status[cat(key, "s")] = address_list(after[key]);
    if (is_first) status[cat(key, "s")].as_array().pop_back();
  }
  const json::object metadata{{"uid", uid},
                              {"annotations", with_removals(before["annotations"], after["annotations"])}};
  return {{"metadata", metadata}, {"status", std::move(status)}};
}

}  // namespace interlink::kubelet
