#include "daemon/planner/policy.hpp"

#include <algorithm>

#include "common/plan/plan.hpp"
#include "daemon/planner/job.hpp"

namespace interlink::plan {
namespace {

/// A job that its runner has put back in the queue keeps off that machine for a while, longer each time. That is not
/// for a gang's job that has been deferred, whose machine was not at fault.
constexpr std::string_view avoids_last_machine =
    "(MY.NumJobCompletions ?: 0) == 0 || TARGET.Machine =!= MY.MachineAttrMachine0 || "
    "time() - MY.JobCurrentStartDate > min({10 * MY.NumJobCompletions, 300}) || "
    "(MY.InterlinkNotBefore >= MY.JobCurrentStartDate) =?= true";

/// An expression, since a site's submit lines or transforms may ask for GPUs too.
constexpr std::string_view default_keep_claim_seconds = "(MY.RequestGPUs ?: 0) > 0 ? 0 : 60";

/// Whether the text reads the same as a ClassAd number. "007" and "1e3" do not, so they stay strings.
bool is_plain_number(std::string_view text) {
  const auto digits = [](std::string_view part) { return part.size() <= 15 && to_number<std::uint64_t>(part); };
  if (text.starts_with('-')) text.remove_prefix(1);
  const bool has_point = text.contains('.');
  const auto whole = take_until(text, '.');
  return digits(whole) && (whole == "0" || !whole.starts_with('0')) &&
         (!has_point || (digits(text) && !text.ends_with('0')));
}

std::string pod_attribute(const std::string& key, std::string_view name, const std::string& value,
                          const config::job_settings& flavor) {
  const bool allowed = std::ranges::any_of(flavor.allowed_attributes,
                                           [&](const std::string& each) { return lowercase(each) == lowercase(name); });
  if (!allowed || !is_word(name, "_")) refuse_annotation(key, "is not among Job.AllowedAttributes", fault::forbidden);
  const auto text = value.size() <= 4096 ? submit_string(value) : std::nullopt;
  if (!text) {
    refuse_annotation(
        key,
        "must be one line of at most 4096 bytes, without $$ or $(DOLLAR, and without a backslash at its end "
        "or before a quotation mark");
  }
  return cat("MY.", name, " = ", is_plain_number(value) ? value : *text);
}

std::string forbidden_unless_added(std::string_view why, std::string_view key, std::string_view entry) {
  return cat(why, " (Policy.", key, "); the site allows it by adding `", entry, "` to the entries of that key");
}

}  // namespace

std::string annotation(const k8s::identity& id, std::string_view key) {
  const auto found = id.annotations.find(key);
  return found != id.annotations.end() ? found->second : "";
}

void refuse_annotation(std::string_view key, std::string_view why, fault kind) {
  throw validation_error(cat("pod.metadata.annotations.", one_line(key), ": ", why), kind);
}

std::string forbidden_unless(std::string_view why, std::string_view key, std::string_view value) {
  return cat(why, " (Policy.", key, "); the site allows it with `Policy: {", key, ": ", value, "}`");
}

std::string forbidden_unless_listed(std::string_view why, std::string_view key, strings present, std::string wanted) {
  constexpr std::size_t max_list_length = 512;
  const auto entry = quote(wanted);
  present.push_back(std::move(wanted));
  // A JSON string is a YAML string too.
  for (auto& each : present) each = json_string(each);
  const auto list = cat("[", join(present, ", "), "]");
  if (list.size() > max_list_length) return forbidden_unless_added(why, key, entry);
  return forbidden_unless(why, key, list);
}

std::string forbidden_unless_mapped(std::string_view why, std::string_view key, const string_map& present,
                                    std::string_view wanted) {
  const auto entry = cat(quote(wanted), ": DIRECTORY");
  if (!present.empty()) return forbidden_unless_added(why, key, entry);
  return forbidden_unless(why, key, cat("{", entry, "}"));
}

std::string shell_annotation(const k8s::identity& id, std::string_view key, const config::settings& config) {
  auto text = annotation(id, key);
  if (!trim(text).empty() && !config.policy.shell_annotations) {
    refuse_annotation(key, forbidden_unless("is switched off here", "ShellAnnotations", "true"), fault::forbidden);
  }
  return text;
}

void check_host_path(std::string_view path, std::string_view where, const config::settings& config) {
  const auto inside = path.starts_with('/') ? k8s::contained_path(path.substr(1)) : std::nullopt;
  if (!inside)
    throw validation_error(
        cat(where, ": ", quote(path), " must be an absolute path below Policy.HostPaths, without '..'"),
        fault::forbidden);
  if (lies_below("/" + *inside, config.policy.host_paths)) return;
  const auto why = cat(where, ": ", quote(path), " is not below a path that pods may use");
  throw validation_error(forbidden_unless_listed(why, "HostPaths", config.policy.host_paths, "/" + *inside),
                         fault::forbidden);
}

void check_runtime_class(const field& name, const config::settings& config) {
  const auto wanted = name.text();
  if (wanted.empty() || std::ranges::contains(config.policy.runtime_classes, wanted)) return;
  const auto why = cat("containers run in Apptainer, which may lack what the class ", quote(wanted), " stands for");
  name.refuse(forbidden_unless_listed(why, "RuntimeClasses", config.policy.runtime_classes, wanted), fault::forbidden);
}

const config::job_settings& choose_flavor(const k8s::identity& id, const config::settings& config) {
  constexpr std::string_view key = "htcondor-job.vk.io/flavor";
  auto name = annotation(id, key);
  if (name.empty()) name = config.default_flavor;
  if (name.empty()) return config.job;
  if (const auto found = config.flavors.find(name); found != config.flavors.end()) return found->second;
  strings known;
  for (const auto& [each, flavor] : config.flavors) known.push_back(each);
  refuse_annotation(
      key, cat("there is no flavor ", quote(name), "; this site has: ", known.empty() ? "none" : join(known, ", ")));
}

std::string submit_lines(const k8s::identity& id, const config::job_settings& flavor,
                         const hardware_request& hardware) {
  auto lines = hardware.submit_lines;
  auto requirements = hardware.requirements;
  if (!flavor.requirements.empty()) requirements.push_back(flavor.requirements);
  requirements.emplace_back(avoids_last_machine);
  lines.push_back(cat("requirements = (", join(requirements, ") && ("), ")"));
  const auto& keep = flavor.keep_claim_seconds;
  lines.push_back("keep_claim_idle = " + (keep ? cat(*keep) : std::string(default_keep_claim_seconds)));
  if (const auto group = flavor.accounting_groups.find(id.namespace_name); group != flavor.accounting_groups.end()) {
    lines.push_back("accounting_group = " + group->second);
  }
  for (const auto& [name, value] : flavor.attributes) {
    lines.push_back(
        cat("MY.", name, " = ", value.literal ? value.text : submit_string(value.text).value_or("undefined")));
  }
  constexpr std::string_view prefix = "htcondor-job.vk.io/attr.";
  for (const auto& [key, value] : id.annotations) {
    if (key.starts_with(prefix)) lines.push_back(pod_attribute(key, key.substr(prefix.size()), value, flavor));
  }
  lines.insert(lines.end(), flavor.submit_lines.begin(), flavor.submit_lines.end());
  return join(lines, "\n");
}

}  // namespace interlink::plan
