#include "daemon/planner/labels.hpp"

#include "daemon/config/architecture.hpp"
#include "daemon/config/names.hpp"
#include "daemon/planner/hardware.hpp"

namespace interlink::plan {
namespace {

constexpr std::size_t max_name = 63;

/// Matches what `hardware_label` would give this name, in a list or a longer text.
std::string has_name(std::string_view attribute, std::string_view name) {
  const auto pattern = replace_all(replace_all(name, ".", "[.]"), "-", "[^a-z0-9]+");
  return cat("regexp(\"(?<![a-z0-9])", pattern, "(?![a-z0-9])\", TARGET.", attribute, " ?: \"\", \"i\")");
}

std::string requirement_for(const std::string& key, const field& where, const config::gpu_models& registry) {
  if (!config::is_qualified_name(key)) where.refuse(quote(key) + " is not the key of a label");
  const auto name = key.substr(key.find('/') + 1);
  if (key.starts_with(fabric_label_prefix)) return has_name(fabric_attribute, name);
  if (key.starts_with(storage_label_prefix))
    return cat("stringListMember(\"", name, "\", TARGET.", storage_classes_attribute, " ?: \"\")");
  strings alternatives{has_name(gpu_name_attribute, name)};
  for (const auto& [id, known] : registry) {
    if (hardware_label(gpu_label_prefix, known.model) == key)
      alternatives.push_back(has_name(gpu_devices_attribute, id));
  }
  return cat("(", join(alternatives, " || "), ")");
}

/// Empty if the term asks for no hardware.
std::string requirement_of_term(const field& term, const config::gpu_models& registry) {
  strings all;
  for (const auto& expression : term["matchExpressions"].items()) {
    const auto key = expression["key"].text();
    const auto how = expression["operator"].text();
    const bool wants_it = how == "In" || how == "Exists";
    if (wants_it && is_hardware_label(key)) all.push_back(requirement_for(key, expression, registry));
  }
  return join(all, " && ");
}

bool is_architecture_label(std::string_view key) {
  return key == "kubernetes.io/arch" || key == "beta.kubernetes.io/arch";
}

bool term_allows(const field& term, std::string_view architecture) {
  return std::ranges::all_of(term["matchExpressions"].items(), [&](const field& expression) {
    if (!is_architecture_label(expression["key"].text())) return true;
    const auto is_it = [&](const field& value) { return value.text() == architecture; };
    const bool is_listed = std::ranges::any_of(expression["values"].items(), is_it);
    const auto how = expression["operator"].text();
    if (how == "In") return is_listed;
    return how != "NotIn" || !is_listed;
  });
}

std::vector<field> required_terms(const field& pod_spec) {
  return pod_spec["affinity"]["nodeAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"]["nodeSelectorTerms"]
      .items();
}

bool pod_allows(const field& pod_spec, std::string_view architecture) {
  for (const auto& [key, value] : pod_spec["nodeSelector"].members()) {
    if (is_architecture_label(key) && value.text() != architecture) return false;
  }
  const auto terms = required_terms(pod_spec);
  return terms.empty() ||
         std::ranges::any_of(terms, [&](const field& term) { return term_allows(term, architecture); });
}

}  // namespace

std::string hardware_label(std::string_view prefix, std::string_view name) {
  std::string safe(name);
  std::ranges::replace_if(safe, [](const char& each) { return !is_word({&each, 1}, "._"); }, ' ');
  safe = join(split(safe, " "), "-").substr(0, max_name);
  safe.erase(safe.find_last_not_of("-._") + 1);
  safe.erase(0, safe.find_first_not_of("-._"));
  return safe.empty() ? "" : cat(prefix, safe);
}

bool is_hardware_label(std::string_view key) {
  return key.starts_with(gpu_label_prefix) || key.starts_with(fabric_label_prefix) ||
         key.starts_with(storage_label_prefix);
}

strings selected_hardware(const field& pod_spec, const config::gpu_models& registry) {
  strings requirements;
  for (const auto& [key, value] : pod_spec["nodeSelector"].members()) {
    if (is_hardware_label(key)) requirements.push_back(requirement_for(key, value, registry));
  }
  strings terms;
  for (const auto& term : required_terms(pod_spec)) terms.push_back(requirement_of_term(term, registry));
  const bool any_machine_will_do = terms.empty() || std::ranges::any_of(terms, &std::string::empty);
  if (!any_machine_will_do) requirements.push_back(join(terms, " || "));
  return requirements;
}

strings selected_architectures(const field& pod_spec, strings offered) {
  const auto all = join(offered, ", ");
  std::erase_if(offered, [&](const std::string& name) {
    return !pod_allows(pod_spec, config::find_architecture(name)->kubernetes_name);
  });
  if (offered.empty()) pod_spec.refuse("selects a kubernetes.io/arch that is not among Job.Architectures: " + all);
  return offered;
}

std::string architecture_requirement(const strings& names) {
  return cat("TARGET.Arch == \"", join(names, "\" || TARGET.Arch == \""), "\"");
}

}  // namespace interlink::plan
