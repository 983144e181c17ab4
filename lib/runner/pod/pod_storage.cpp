#include "runner/pod/pod_storage.hpp"

#include <algorithm>

#include "runner/image/disk_limit.hpp"
#include "runner/lifecycle/storage_limits.hpp"

namespace interlink::runner {
namespace {

constexpr duration min_storage_period = 5s;
/// The pause is this many times as long as the last measurement, so that many files cost a bounded share of a CPU.
constexpr int storage_pause_factor = 50;

/// A directory to be measured.
struct storage_place {
  std::string name;
  std::string directory;
  bool is_layer = false;
  std::int64_t uncounted = 0;
};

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
  for (const auto& each : containers.running()) {
    const auto& run = *each.run;
    places.push_back(
        {.name = run.spec().name, .directory = run.directory(), .is_layer = true, .uncounted = run.copied_bytes()});
  }
  return places;
}

/// It blocks.
lifecycle::storage_usage measure_places(const std::vector<storage_place>& places) {
  lifecycle::storage_usage usage;
  for (const auto& each : places) {
    auto& sizes = each.is_layer ? usage.layers : usage.empty_dirs;
    sizes[each.name] = std::max<std::int64_t>(image::disk_usage(each.directory) - each.uncounted, 0);
  }
  return usage;
}

}  // namespace

task<> enforce_storage_limits(const pod_context* pod, container_manager* containers) {
  for (auto pause = min_storage_period;;) {
    co_await io::sleep_for(pause);
    const auto places = limited_places(*pod, *containers);
    const auto began = steady_now();
    lifecycle::storage_usage usage;
    co_await io::offload_reading([&] { usage = measure_places(places); });
    pause = std::max<duration>(min_storage_period, (steady_now() - began) * storage_pause_factor);
    if (const auto message = lifecycle::exceeded_storage_limit(pod->self->plan, usage)) containers->evict(*message);
  }
}

}  // namespace interlink::runner
