#include "daemon/planner/hardware.hpp"

#include <fnmatch.h>

#include <algorithm>

#include "daemon/config/names.hpp"
#include "daemon/planner/job.hpp"

namespace interlink::plan {
namespace {

constexpr std::string_view gpu_model_annotation = "htcondor-job.vk.io/gpu-model";
constexpr std::int64_t max_devices = 1'000'000;

std::string machine_text(std::string_view attribute) { return cat("(TARGET.", attribute, " ?: \"\")"); }

/// `vendor_of_machine` in the ClassAd language.
std::string vendor_requirement(const gpu_vendor& wanted) {
  const auto shows = [](std::string_view signs) {
    return cat("regexp(\"", signs, "\", strcat(", machine_text(gpu_devices_attribute), ", \" \", ",
               machine_text(gpu_name_attribute), "), \"i\")");
  };
  strings before;
  strings after;
  for (const auto& each : gpu_vendors) {
    if (&each != &wanted) (&each < &wanted ? before : after).emplace_back(each.signs);
  }
  if (before.empty()) return cat("(", shows(wanted.signs), " || !", shows(join(after, "|")), ")");
  return cat("(", shows(wanted.signs), " && !", shows(join(before, "|")), ")");
}

/// Whether `part` is in `text` as whole words, so that A10 is not found in A100.
bool has_words(std::string_view text, std::string_view part) {
  const auto padded = cat(" ", lowercase(text), " ");
  const auto wanted = lowercase(part);
  for (auto at = padded.find(wanted, 1); at != std::string::npos; at = padded.find(wanted, at + 1)) {
    if (!is_word(padded.substr(at - 1, 1), "") && !is_word(padded.substr(at + wanted.size(), 1), "")) return true;
  }
  return false;
}

std::string model_requirement(const std::string& model, const config::gpu_models& registry) {
  auto expression = cat("(regexp(\"(?<![a-z0-9])", replace_all(model, ".", "[.]"), "(?![a-z0-9])\", ",
                        machine_text(gpu_name_attribute), ", \"i\")");
  strings ids;
  for (const auto& [id, known] : registry) {
    if (has_words(known.model, model)) ids.push_back(id);
  }
  if (!ids.empty())
    expression += cat(" || regexp(\"", join(ids, "|"), "\", ", machine_text(gpu_devices_attribute), ")");
  return expression + ")";
}

[[noreturn]] void refuse_resource(const k8s::pod& pod, const std::string& name, std::string_view why) {
  std::string where = "pod.spec.overhead";
  for (const auto& each : pod.containers) {
    if (each.requests.contains(name)) where = each.where + ".resources.requests";
    if (each.limits.contains(name)) where = each.where + ".resources.limits";
  }
  throw validation_error(cat(where, ".", one_line(name, 260), ": ", why));
}

[[noreturn]] void refuse_pin(std::string_view annotation, std::string_view why) {
  throw validation_error(cat("pod.metadata.annotations.", annotation, ": ", why));
}

void add_devices(const k8s::pod& pod, const std::string& name, k8s::quantity amount, const strings& patterns,
                 hardware_request& request) {
  const auto* const vendor = std::ranges::find(gpu_vendors, name, &gpu_vendor::resource);
  const auto adapter = name.starts_with(interconnect_prefix) ? name.substr(interconnect_prefix.size()) : "";
  if (vendor == gpu_vendors.end() && !is_interconnect(adapter, patterns)) {
    refuse_resource(pod, name,
                    "this node has no such resource; it knows the GPUs of nvidia.com, amd.com and intel.com, "
                    "and rdma/NAME for Inventory.Interconnect.ResourcePatterns");
  }
  const auto count = amount.floor();
  if (k8s::quantity::of(count) != amount || count > max_devices) {
    refuse_resource(pod, name, cat("must be a whole number up to ", max_devices));
  }
  if (vendor == gpu_vendors.end()) {
    request.interconnect = true;
    request.submit_lines.push_back(cat("request_", adapter, " = ", count));
    return;
  }
  if (request.gpus > 0) refuse_resource(pod, name, "a pod can have GPUs of only one vendor");
  request.gpus = count;
  request.requirements.push_back(vendor_requirement(*vendor));
}

void add_pins(const k8s::pod& pod, const config::gpu_models& registry, hardware_request& request) {
  const auto annotation = [&](std::string_view name) {
    const auto found = pod.id.annotations.find(name);
    return std::string(found != pod.id.annotations.end() ? trim(found->second) : "");
  };
  if (const auto fabric = lowercase(annotation(fabric_annotation)); !fabric.empty()) {
    if (fabric != "infiniband" && fabric != "roce") {
      refuse_pin(fabric_annotation, cat(quote(fabric), " is not one of infiniband, roce"));
    }
    request.requirements.push_back(cat("(", machine_text(fabric_attribute), " == \"", fabric, "\")"));
  }
  if (const auto model = annotation(gpu_model_annotation); !model.empty()) {
    if (!is_word(model, " -_.") || model.size() > 128) {
      refuse_pin(gpu_model_annotation, "may hold only up to 128 letters, digits, spaces, '-', '_' and '.'");
    }
    request.requirements.push_back(model_requirement(model, registry));
  }
}

}  // namespace

const gpu_vendor& vendor_of_machine(std::string_view devices, std::string_view device_name) {
  const auto text = lowercase(cat(devices, " ", device_name));
  for (const auto& vendor : gpu_vendors) {
    for (auto signs = vendor.signs; !signs.empty();) {
      if (text.contains(take_until(signs, '|'))) return vendor;
    }
  }
  return gpu_vendors.front();
}

bool is_interconnect(std::string_view resource, const strings& patterns) {
  constexpr std::array built_in{"cpus", "memory", "disk", "swap", "gpus"};
  const auto name = lowercase(resource);
  if (!config::is_attribute_name(name) || !config::is_label_value(name)) return false;
  if (std::ranges::find(built_in, name) != built_in.end()) return false;
  return std::ranges::any_of(patterns, [&](const std::string& pattern) {
    const auto glob = lowercase(pattern) + (pattern.find_first_of("*?[") == std::string::npos ? "*" : "");
    return fnmatch(glob.c_str(), name.c_str(), 0) == 0;
  });
}

hardware_request plan_hardware(const k8s::pod& pod, const k8s::resource_list& totals, const config::settings& config) {
  hardware_request request;
  for (const auto& [name, amount] : totals) {
    const bool standard =
        name == "cpu" || name == "memory" || name == "ephemeral-storage" || name.starts_with("hugepages-");
    if (standard || amount == k8s::quantity()) continue;
    add_devices(pod, name, amount, config.inventory.interconnect_patterns, request);
  }
  add_pins(pod, config.inventory.gpus, request);
  for (const auto& pattern : config.inventory.excluded_nodes) {
    const auto literal = submit_string(pattern);
    if (!literal)
      throw validation_error("Inventory.Exclude.Nodes: a submit file cannot carry a pattern", fault::internal);
    request.requirements.push_back(cat("!regexp(", *literal, ", TARGET.Machine)"));
  }
  return request;
}

std::string gpu_flag(const k8s::container& container) {
  for (const auto& vendor : gpu_vendors) {
    for (const auto* amounts : {&container.limits, &container.requests}) {
      const auto found = amounts->find(vendor.resource);
      if (found != amounts->end() && found->second > k8s::quantity()) return std::string(vendor.runtime_flag);
    }
  }
  return {};
}

}  // namespace interlink::plan
