#include "plan/resources.hpp"

#include <algorithm>

namespace interlink::plan {
namespace {

kube::resource_list needs_of(const kube::container& container) {
  auto needs = container.limits;
  for (const auto& [name, amount] : container.requests) {
    if (!needs.contains(name) || name == "cpu") needs[name] = amount;
  }
  return needs;
}

kube::resource_list sum(kube::resource_list left, const kube::resource_list& right) {
  for (const auto& [name, amount] : right) left[name] = left[name] + amount;
  return left;
}

}  // namespace

kube::resource_list effective_resources(const kube::pod& pod) {
  kube::resource_list lasting;
  kube::resource_list peak;
  for (const auto& container : pod.containers) {
    auto running = sum(lasting, needs_of(container));
    for (const auto& [name, amount] : running) peak[name] = std::max(peak[name], amount);
    if (container.part != kube::role::init) lasting = std::move(running);
  }
  return sum(peak, pod.overhead);
}

resources job_resources(const kube::resource_list& totals, std::int64_t gpus, const config::job_settings& flavor) {
  const auto amount = [&](std::string_view name, kube::quantity fallback, std::int64_t unit) {
    const auto found = totals.find(name);
    const auto count =
        (found != totals.end() && found->second > kube::quantity() ? found->second : fallback).ceil(unit);
    // HTCondor counts CPUs and memory in 32 bits.
    if (count > INT32_MAX && unit != kube::kibibyte)
      throw refusal(cat("pod.spec: the total of resources.", name, " is too large"));
    return count;
  };
  return {.cpus = amount("cpu", flavor.default_cpu, 1),
          .memory_mib = amount("memory", flavor.default_memory, kube::mebibyte),
          .disk_kib = amount("ephemeral-storage", {}, kube::kibibyte),
          .gpus = gpus};
}

}  // namespace interlink::plan
