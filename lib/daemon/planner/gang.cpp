#include "daemon/planner/gang.hpp"

#include "daemon/planner/policy.hpp"

namespace interlink::plan {
namespace {

constexpr std::string_view gang_size_key = "htcondor-job.vk.io/gang-size";
constexpr std::string_view gang_name_key = "htcondor-job.vk.io/gang";
constexpr std::string_view kueue_size_key = "kueue.x-k8s.io/pod-group-total-count";
constexpr std::string_view kueue_name_label = "kueue.x-k8s.io/pod-group-name";
constexpr int max_gang_size = 10'000;

int read_gang_size(const k8s::identity& id, std::string_view key) {
  const auto size = to_number<int>(trim(annotation(id, key))).value_or(0);
  if (size < 1 || size > max_gang_size) refuse_annotation(key, cat("must be a number from 1 to ", max_gang_size));
  return size;
}

std::string read_gang_name(const k8s::identity& id, const field& metadata) {
  if (const std::string name(trim(annotation(id, gang_name_key))); !name.empty()) {
    if (!k8s::is_safe_name(name)) refuse_annotation(gang_name_key, "may hold only letters, digits, '-', '_' and '.'");
    return name;
  }
  for (const auto& owner : metadata["ownerReferences"].items()) {
    // A controller that is made again under its name has another gang.
    if (owner["controller"].flag()) return one_line(cat(owner["name"].text(), "/", owner["uid"].text()));
  }
  refuse_annotation(gang_name_key, "is required with a gang-size, since the pod has no controller");
}

/// Its size is 0 if the pod is in none.
gang_membership read_gang(planned_pod& planned, const field& metadata, bool has_link) {
  const auto& id = planned.pod.id;
  if (id.annotations.contains(gang_size_key)) {
    if (!has_link) refuse_annotation(gang_size_key, "needs a link, and the daemon's config has no Link section");
    return {read_gang_name(id, metadata), read_gang_size(id, gang_size_key)};
  }
  if (id.annotations.contains(gang_name_key)) refuse_annotation(gang_size_key, "is required with a gang's name");
  const auto group = metadata["labels"][kueue_name_label].text();
  if (group.empty() || !id.annotations.contains(kueue_size_key)) return {};
  if (has_link) return {one_line(group), read_gang_size(id, kueue_size_key)};
  planned.plan.notices.emplace_back("the pods of its Kueue group start one by one, since the daemon has no Link");
  return {};
}

}  // namespace

void plan_gang(planned_pod& planned, const field& metadata, const config::job_settings& flavor,
               const config::settings& config) {
  auto gang = read_gang(planned, metadata, config.link.has_value());
  if (gang.size <= 1) return;
  gang.timeout = flavor.gang_timeout_seconds;
  planned.plan.gang_timeout = gang.timeout;
  planned.plan.version = format_version;
  planned.gang = std::move(gang);
}

std::string gang_requirement() { return cat("time() >= (MY.", not_before_attribute, " ?: 0)"); }

}  // namespace interlink::plan
