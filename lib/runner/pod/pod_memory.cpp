#include "runner/pod/pod_memory.hpp"

#include "runner/shim/memory.hpp"

namespace interlink::runner {
namespace {

using shim::page_count;

constexpr duration pod_memory_period = 200ms;
constexpr duration shim_response_timeout = 3s;

/// What a pod's processes hold, and the container that holds the most.
struct pod_memory {
  shim::held_memory total;
  std::shared_ptr<container_run> largest;
};

/// A container that has been killed is about to give its memory back, and is left out.
task<pod_memory> measure_pod(std::vector<running_container> containers, page_count how) {
  pod_memory found;
  std::int64_t max_bytes = -1;
  for (const auto& each : containers) {
    const auto& run = each.run;
    if (run->is_killed()) continue;
    const shim::request request{.measures_memory = how};
    const auto response = co_await run->shim().call(request, steady_now() + shim_response_timeout);
    if (!response) continue;
    const auto& held = response->memory;
    found.total.anonymous += held.anonymous;
    found.total.shared += held.shared;
    const auto bytes = held.anonymous + held.shared;
    if (bytes > max_bytes) found.largest = run;
    max_bytes = std::max(max_bytes, bytes);
  }
  co_return found;
}

}  // namespace

task<> enforce_pod_memory_limit(const pod_context* pod, const container_manager* containers) {
  const auto directories = directories_in_memory(*pod->self, pod->sandbox);
  const auto is_over_limit = [&](const pod_memory& found) {
    // A resize can change it.
    const auto limit = pod->self->plan.memory_limit;
    return limit > 0 && found.largest &&
           shim::total_memory(found.total, shim::bytes_in_directories(directories)) > limit;
  };
  for (;; co_await io::sleep_for(pod_memory_period)) {
    const auto at_most = co_await measure_pod(containers->running(), page_count::resident);
    if (!is_over_limit(at_most)) continue;
    const auto exact = co_await measure_pod(containers->running(), page_count::proportional);
    if (is_over_limit(exact)) exact.largest->kill(lifecycle::kill_cause::pod_memory_limit);
  }
}

}  // namespace interlink::runner
