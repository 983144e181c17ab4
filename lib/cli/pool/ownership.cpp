#include "cli/pool/ownership.hpp"

#include "cli/pool/manifests.hpp"

namespace interlink::pool {
namespace {

const json::value& value_at(const json::value& object, std::initializer_list<std::string_view> path) {
  static const json::value absent;
  const auto* place = &object;
  for (const auto key : path) {
    place = place->is_object() ? place->get_object().if_contains(key) : nullptr;
    if (place == nullptr) return absent;
  }
  return *place;
}

std::string text_at(const json::value& object, std::initializer_list<std::string_view> path) {
  const auto* text = value_at(object, path).if_string();
  return text != nullptr ? std::string(*text) : "";
}

}  // namespace

std::string reference_to(const json::value& object) {
  const auto version = text_at(object, {"apiVersion"});
  const auto group = version.contains('/') ? "." + version.substr(0, version.find('/')) : "";
  return cat(lowercase(text_at(object, {"kind"})), group, "/", text_at(object, {"metadata", "name"}));
}

bool belongs_to(const spec& pool, const json::value& object) {
  return text_at(object, {"metadata", "labels", pool_label}) == pool.name;
}

json::array owned_by(const json::value& owner) {
  json::array references;
  references.emplace_back(json::object{{"apiVersion", text_at(owner, {"apiVersion"})},
                                       {"kind", text_at(owner, {"kind"})},
                                       {"name", text_at(owner, {"metadata", "name"})},
                                       {"uid", text_at(owner, {"metadata", "uid"})}});
  return references;
}

std::optional<std::string> conflict_with(const spec& pool, const json::value& existing) {
  if (existing.is_null()) return std::nullopt;
  if (!belongs_to(pool, existing)) {
    return cat(reference_to(existing), " exists and lacks the label ", pool_label, "=", pool.name,
               "; give the pool another name");
  }
  if (!value_at(existing, {"metadata", "deletionTimestamp"}).is_null()) {
    return reference_to(existing) + " is being deleted; try again once it has gone";
  }
  return std::nullopt;
}

std::string_view describe_change(const json::value& before, const json::value& after) {
  if (before.is_null()) return "created";
  const auto same = [&](std::initializer_list<std::string_view> path) {
    return value_at(before, path) == value_at(after, path);
  };
  return same({"spec"}) && same({"data"}) && same({"metadata", "ownerReferences"}) ? "unchanged" : "updated";
}

std::optional<std::string> terminal_condition(const json::value& workload) {
  const auto* conditions = value_at(workload, {"status", "conditions"}).if_array();
  if (conditions == nullptr) return std::nullopt;
  for (const auto& condition : *conditions) {
    const auto type = text_at(condition, {"type"});
    if ((type == "Failed" || type == "Completed") && text_at(condition, {"status"}) == "True") {
      return cat(reference_to(workload), " has ended (", one_line(text_at(condition, {"message"})),
                 "); delete it to start the pool again");
    }
  }
  return std::nullopt;
}

}  // namespace interlink::pool
