#include "daemon/planner/resources.hpp"

#include <algorithm>
#include <array>
#include <set>

namespace interlink::plan {
namespace {

// Without Job.DefaultDisk. An image's size is known only once a machine has pulled it.
constexpr std::int64_t usual_image_bytes = 4 * k8s::gibibyte;
constexpr std::int64_t usual_layer_bytes = 256 * k8s::mebibyte;

/// Whether the image is a directory, which runs in place. The path is the execute machines', so only its name can tell.
bool is_named_as_a_directory(std::string_view image) {
  constexpr std::array file_suffixes{".sif",  ".simg", ".img", ".image",    ".sqsh",
                                     ".sqfs", ".sqf",  ".sfs", ".squashfs", ".ext3"};
  const auto ends_the_name = [name = lowercase(image)](std::string_view suffix) { return name.ends_with(suffix); };
  return image.starts_with('/') && std::ranges::none_of(file_suffixes, ends_the_name);
}

/// How many images the job may have to unpack on its own disk.
std::int64_t images_in_job_directory(const pod_plan& plan) {
  if (!plan.image_cache.empty()) return 0;
  std::set<std::string_view> images;
  for (const auto& each : plan.containers) {
    if (!each.image.empty() && !is_named_as_a_directory(each.image)) images.insert(each.image);
  }
  std::set<std::string_view> of_volumes;
  for (const auto& each : plan.volumes) {
    if (each.is_pulled()) of_volumes.insert(each.image->image);
  }
  return std::ssize(images) + std::ssize(of_volumes);
}

/// A slot must hold all the memory and disk that may be used, but only the CPUs that were requested.
k8s::resource_list needs_of(const k8s::resource_list& requests, const k8s::resource_list& limits) {
  auto needs = limits;
  for (const auto& [name, amount] : requests) {
    if (!needs.contains(name) || name == "cpu") needs[name] = amount;
  }
  return needs;
}

k8s::resource_list sum(k8s::resource_list left, const k8s::resource_list& right) {
  for (const auto& [name, amount] : right) left[name] = left[name] + amount;
  return left;
}

}  // namespace

k8s::resource_list effective_resources(const k8s::pod& pod) {
  k8s::resource_list lasting;
  k8s::resource_list peak;
  for (const auto& container : pod.containers) {
    auto running = sum(lasting, needs_of(container.requests, container.limits));
    for (const auto& [name, amount] : running) peak[name] = std::max(peak[name], amount);
    if (container.role != k8s::container_role::init) lasting = std::move(running);
  }
  // What the pod states for itself goes by a container's rule. A request alone does not cap the containers' limits.
  for (const auto& [name, amount] : needs_of(pod.requests, pod.limits)) {
    const bool is_a_cap = pod.limits.contains(name) && name != "cpu";
    peak[name] = is_a_cap ? amount : std::max(peak[name], amount);
  }
  return sum(peak, pod.overhead);
}

resources job_resources(const k8s::resource_list& totals, std::int64_t gpus, const config::job_settings& flavor) {
  const auto amount = [&](std::string_view name, k8s::quantity fallback, std::int64_t unit) {
    const auto found = totals.find(name);
    const auto count = (found != totals.end() && found->second > k8s::quantity() ? found->second : fallback).ceil(unit);
    // HTCondor counts CPUs and memory in 32 bits.
    if (count > INT32_MAX) throw validation_error(cat("pod.spec: the total of resources.", name, " is too large"));
    return count;
  };
  return {.cpus = amount("cpu", flavor.default_cpu, 1),
          .memory_mib = amount("memory", flavor.default_memory, k8s::mebibyte),
          .gpus = gpus};
}

std::int64_t job_disk_kib(const k8s::resource_list& totals, const pod_plan& plan, const config::job_settings& flavor) {
  using k8s::quantity;
  const auto images = images_in_job_directory(plan);
  const auto for_images = flavor.default_disk.value_or(quantity::of(images * usual_image_bytes));
  quantity empty_dirs;
  for (const auto& each : plan.volumes) {
    if (!each.in_memory) empty_dirs = empty_dirs + quantity::of(each.size_limit);
  }

  // As in Kubernetes, ephemeral storage covers the writable layers and the emptyDirs, but not the images.
  if (const auto stated = totals.find("ephemeral-storage"); stated != totals.end() && stated->second > quantity()) {
    const auto written = std::max(stated->second, empty_dirs);
    return (images > 0 ? written + for_images : written).ceil(k8s::kibibyte);
  }
  const bool has_layers = !std::ranges::all_of(plan.containers, &std::string::empty, &container::image);
  const auto for_layers = has_layers && !flavor.default_disk ? quantity::of(usual_layer_bytes) : quantity();
  return (for_images + for_layers + empty_dirs).ceil(k8s::kibibyte);
}

}  // namespace interlink::plan
