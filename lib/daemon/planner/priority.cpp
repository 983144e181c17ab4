#include "daemon/planner/priority.hpp"

#include <algorithm>

namespace interlink::plan {
namespace {

/// Kubernetes' bound for a class that is not its own. It leaves a site's expressions room to add to JobPrio in 32 bits.
constexpr std::int32_t max_user_priority = 1'000'000'000;
constexpr std::int64_t system_cluster_critical = 2'000'000'000;

bool replaces_priority(std::string_view line) {
  const auto key = lowercase(trim(take_until(line, '=')));
  if (key == "priority") return !lowercase(line).contains("$(priority)");
  return key == "+jobprio" || key == "my.jobprio";
}

}  // namespace

std::int32_t job_priority(std::int64_t pod_priority) {
  if (pod_priority > system_cluster_critical) return max_user_priority + 2;
  return static_cast<std::int32_t>(std::clamp<std::int64_t>(pod_priority, -max_user_priority, max_user_priority + 1));
}

void plan_priority(planned_pod& planned, const field& pod_spec, const config::job_settings& flavor) {
  const auto priority = job_priority(pod_spec["priority"].number(0, INT64_MIN, INT64_MAX));
  if (std::ranges::none_of(flavor.submit_lines, replaces_priority)) {
    planned.job.priority = priority;
  } else if (priority != 0) {
    planned.plan.notices.emplace_back("the pod's priority does not order its job, since Job.SubmitLines sets one");
  }
}

}  // namespace interlink::plan
