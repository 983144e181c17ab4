#include "runner/pod/update_receiver.hpp"

#include <algorithm>

namespace interlink::runner {
namespace {

constexpr duration resize_measure_timeout = 3s;

bool is_lowered(std::int64_t limit, std::int64_t wanted) { return wanted > 0 && (limit == 0 || wanted < limit); }

std::string limit_below_usage(std::string_view whose, std::int64_t wanted, std::int64_t used) {
  return cat("the memory limit of ", whose, " cannot be lowered to ", wanted / k8s::mebibyte, "Mi while it uses ",
             used / k8s::mebibyte, "Mi");
}

/// Why the update's limits cannot hold yet; empty if they can.
task<std::string> find_resize_error(const pod_context* pod, const container_manager* containers,
                                    const plan::pod_update* update) {
  const bool lowers_pods_limit = is_lowered(pod->self->plan.memory_limit, update->memory_limit);
  std::int64_t used_by_pod = 0;
  for (const auto& each : containers->running()) {
    const auto& spec = each.run->spec();
    const auto wanted = std::ranges::find(update->containers, spec.name, &plan::container::name);
    if (wanted == update->containers.end() || lifecycle::takes_a_restart(spec, *wanted)) continue;
    const bool lowers_own_limit = is_lowered(spec.memory_limit, wanted->memory_limit);
    if (!lowers_own_limit && !lowers_pods_limit) continue;

    const shim::request request{.measures_usage = true};
    const auto response = co_await each.run->shim().call(request, steady_now() + resize_measure_timeout);
    if (!response) co_return cat("the memory that ", spec.name, " uses could not be measured");
    if (lowers_own_limit && response->memory_bytes >= wanted->memory_limit)
      co_return limit_below_usage(spec.name, wanted->memory_limit, response->memory_bytes);
    used_by_pod += response->memory_bytes;
  }
  const bool is_pod_over = lowers_pods_limit && used_by_pod >= update->memory_limit;
  co_return is_pod_over ? limit_below_usage("the pod", update->memory_limit, used_by_pod) : "";
}

}  // namespace

task<result<>> receive_update(pod_context* pod, container_manager* containers, plan::pod_update update) {
  if (update.attempt != pod->self->attempt) co_return fail("the update is for another attempt of the job");
  std::string resize_error;
  if (update.infeasible_resize.empty()) resize_error = co_await find_resize_error(pod, containers, &update);
  containers->apply_update(update, resize_error);
  co_return result<>();
}

}  // namespace interlink::runner
