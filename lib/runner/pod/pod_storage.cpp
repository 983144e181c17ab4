#include "runner/pod/pod_storage.hpp"

#include "runner/lifecycle/storage_limits.hpp"

namespace interlink::runner {
namespace {

constexpr duration min_storage_period = 5s;

std::vector<storage_place> limited_places(const pod_context& pod, const container_manager& containers) {
  const auto& plan = pod.self->plan;
  const bool has_pod_limit = lifecycle::pod_storage_limit(plan) > 0;
  std::vector<storage_place> places;
  for (const auto& volume : plan.volumes) {
    // A tmpfs keeps its own limit.
    const bool is_tmpfs = volume.in_memory && pod.sandbox.namespaces;
    if (volume.kind() == plan::volume_kind::empty_dir && !is_tmpfs && (has_pod_limit || volume.size_limit > 0))
      places.push_back({.name = volume.name, .directory = volume_directory(*pod.self, volume.name)});
  }
  if (!has_pod_limit) return places;
  for (const auto& each : containers.running()) places.push_back(layer_of(*each.run));
  return places;
}

lifecycle::storage_usage usage_of_places(const disk_stats& disks, const std::vector<storage_place>& places) {
  lifecycle::storage_usage usage;
  for (const auto& each : places) {
    auto& sizes = each.is_layer ? usage.layers : usage.empty_dirs;
    if (const auto found = disks.find(each)) sizes[each.name] = static_cast<std::int64_t>(found->used_bytes);
  }
  return usage;
}

}  // namespace

storage_place layer_of(const container_run& run) {
  return {.name = run.spec().name, .directory = run.directory(), .is_layer = true, .uncounted = run.copied_bytes()};
}

std::vector<storage_place> own_volumes(const job& self) {
  std::vector<storage_place> places;
  for (const auto& volume : self.plan.volumes) {
    const bool is_projected = volume.kind() == plan::volume_kind::projected;
    if (!is_projected && volume.kind() != plan::volume_kind::empty_dir) continue;
    places.push_back({.name = volume.name,
                      .directory = volume_directory(self, volume.name),
                      .in_memory = is_projected || volume.in_memory});
  }
  return places;
}

task<> enforce_storage_limits(const pod_context* pod, container_manager* containers) {
  disk_stats disks;
  for (auto pause = min_storage_period;; pause = disks.next_due(min_storage_period) - steady_now()) {
    co_await io::sleep_for(pause);
    const auto places = limited_places(*pod, *containers);
    co_await disks.measure(places);
    const auto message = lifecycle::exceeded_storage_limit(pod->self->plan, usage_of_places(disks, places));
    if (message) containers->evict(*message);
  }
}

}  // namespace interlink::runner
