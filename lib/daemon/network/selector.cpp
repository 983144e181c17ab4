#include "daemon/network/selector.hpp"

#include <algorithm>

namespace interlink::network {
namespace {

bool is_met(const label_selector::requirement& wanted, const label_set& labels) {
  const auto label = std::ranges::find(labels, wanted.key, &label_set::value_type::first);
  const bool has_it = label != labels.end();
  const bool has_value = has_it && (wanted.values.empty() || std::ranges::contains(wanted.values, label->second));
  return has_value != wanted.is_negated;
}

label_selector::requirement read_expression(const field& source) {
  if (source["operator"].text().empty()) source["operator"].refuse("is required");
  const auto operation = source["operator"].choice({"In", "NotIn", "Exists", "DoesNotExist"});
  label_selector::requirement read{.key = source["key"].required_text(),
                                   .is_negated = operation == "NotIn" || operation == "DoesNotExist"};
  for (const auto& value : source["values"].texts()) read.values.emplace_back(value);
  const bool takes_values = operation == "In" || operation == "NotIn";
  if (takes_values == read.values.empty()) source["values"].refuse("does not suit the operator " + operation);
  return read;
}

}  // namespace

bool label_selector::matches(const label_set& labels) const {
  return std::ranges::all_of(requirements, [&labels](const requirement& each) { return is_met(each, labels); });
}

label_set read_labels(const field& object) {
  const auto labels = object["metadata"]["labels"].text_map();
  return {labels.begin(), labels.end()};
}

label_selector read_selector(const field& source) {
  label_selector read;
  for (const auto& [key, value] : source["matchLabels"].text_map())
    read.requirements.push_back({.key = key, .values = {shared_text(value)}});
  for (const auto& each : source["matchExpressions"].items()) read.requirements.push_back(read_expression(each));
  return read;
}

}  // namespace interlink::network
