#include "daemon/planner/checkpoint.hpp"

#include <algorithm>

#include "daemon/planner/policy.hpp"

namespace interlink::plan {

void plan_checkpoint(planned_pod& planned, const config::job_settings& flavor) {
  constexpr std::string_view key = "htcondor-job.vk.io/keep-on-eviction";
  auto& plan = planned.plan;
  for (const auto& name : split(annotation(planned.pod.id, key), ", \t\r\n")) {
    const auto named = std::ranges::find(plan.volumes, name, &volume::name);
    if (named == plan.volumes.end() || named->kind() != volume_kind::empty_dir)
      refuse_annotation(key, cat(quote(name), " is no emptyDir that a container mounts"));
    if (!std::ranges::contains(plan.kept_volumes, name)) plan.kept_volumes.push_back(name);
  }
  if (plan.kept_volumes.empty()) return;
  if (runs_only_once(plan))
    refuse_annotation(key, "a pod with the restartPolicy Never does not run again after an eviction; use OnFailure");

  plan.version = format_version;
  plan.max_checkpoint_bytes = flavor.max_checkpoint_size.ceil();
  planned.job.has_checkpoint = true;
  // The last archive stays until the next is whole.
  planned.job.needs.disk_kib += 2 * flavor.max_checkpoint_size.ceil(k8s::kibibyte);
}

}  // namespace interlink::plan
