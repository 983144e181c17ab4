#include "daemon/frontends/kubelet/pods/edits.hpp"

#include <algorithm>

#include "daemon/frontends/kubelet/pods/failures.hpp"
#include "daemon/planner/containers.hpp"
#include "daemon/planner/network.hpp"
#include "daemon/planner/policy.hpp"
#include "daemon/planner/resolve.hpp"
#include "daemon/planner/resources.hpp"

namespace interlink::kubelet {
namespace {

/// The planner has this bound for all of a pod's variables too.
constexpr std::size_t max_update_variable_bytes = 32 << 20;

void for_each_container(json::value& pod, const std::function<void(json::object&)>& change) {
  for (const auto* name : {"initContainers", "containers"}) {
    auto* const list = pod.at("spec").as_object().if_contains(name);
    if (list == nullptr) continue;
    for (auto& each : list->as_array()) change(each.as_object());
  }
}

std::string name_in(const json::object& container) { return std::string(container.at("name").as_string()); }

void remove_variables(json::object& container) {
  container.erase("env");
  container.erase("envFrom");
  auto* const mounts = container.if_contains("volumeMounts");
  if (mounts == nullptr) return;
  for (auto& each : mounts->as_array()) each.as_object().erase("subPathExpr");
}

/// All of the pod that depends on no other object.
k8s::pod read_without_variables(json::value pod) {
  for_each_container(pod, remove_variables);
  return k8s::read_pod(field(pod, "pod"));
}

result<plan::container> plan_one_container(const field& pod, const k8s::pod& read, const field& source,
                                           k8s::container_role role, const k8s::pod_inputs& inputs,
                                           const config::settings& config) {
  return try_parse([&] {
    const auto resolved = k8s::resolve_container(pod, source, inputs);
    return plan::plan_container(k8s::read_container(field(resolved, source.path()), role, pod), read, config);
  });
}

/// As the pod's spec lists it, which is what `k8s::read_container` takes.
k8s::container_role listed_role(const k8s::container& container) {
  return container.role == k8s::container_role::main ? container.role : k8s::container_role::init;
}

/// The site's own line wins at a submit, so a resize must not get around it.
bool has_a_fixed_size(const plan::job_request& job) {
  const auto lines = lowercase(job.submit_lines);
  return lines.contains("request_cpus") || lines.contains("request_memory");
}

plan::resources needs_of_pod(const k8s::pod& pod, const config::settings& config) {
  return plan::job_resources(plan::effective_resources(pod), 0, plan::choose_flavor(pod.id, config));
}

/// Empty if the pod fits. So it does with what it was submitted with, whatever the site has made of that.
std::string why_beyond_slot(const plan::resources& needs, const plan::resources& submitted,
                            const journal::update_state& slot) {
  if (needs.cpus > std::max(slot.slot_cpus, submitted.cpus))
    return cat("the pod would need ", needs.cpus, " CPUs, and its slot has ", slot.slot_cpus);
  if (needs.memory_mib > std::max(slot.slot_memory_mib, submitted.memory_mib))
    return cat("the pod would need ", needs.memory_mib, "Mi of memory, and its slot has ", slot.slot_memory_mib, "Mi");
  return {};
}

/// The downward API gives the resources that the containers have, and not those that they were refused.
void restore_allocated_resources(json::value& pod) {
  std::map<std::string, json::value> allocated;
  for (const auto* list : {"initContainerStatuses", "containerStatuses"}) {
    for (const auto& each : field(pod, "pod")["status"][list].items()) {
      if (each["resources"]) allocated[each["name"].text()] = each["resources"].value();
    }
  }
  for_each_container(pod, [&allocated](json::object& container) {
    if (const auto found = allocated.find(name_in(container)); found != allocated.end())
      container["resources"] = found->second;
  });
}

/// With the name that the variable HOSTNAME has.
k8s::pod with_full_hostname(k8s::pod pod, const field& spec, const config::settings& config) {
  pod.containers.clear();
  plan::pod_plan names;
  plan::plan_names(names, pod, spec, config, plan::pod_origin::node);
  if (!names.full_hostname.empty() && names.hostname == names.full_hostname) pod.hostname = names.hostname;
  return pod;
}

/// Empty if it is the one that the job was submitted with.
std::string edited_image_of(const field& container, const jobs::record& record) {
  const auto& submitted = record.spec.containers;
  const auto same = std::ranges::find(submitted, container["name"].text(), &jobs::container_spec::name);
  const auto image = container["image"].text();
  return same != submitted.end() && same->image == image ? "" : image;
}

std::vector<plan::container> plan_containers_again(const field& pod, const k8s::pod& read, const jobs::record& record,
                                                   const k8s::pod_inputs& inputs, const config::settings& config) {
  const auto named = with_full_hostname(read, pod["spec"], config);
  std::vector<plan::container> all;
  std::size_t bytes = 0;
  const auto add = [&](const field& source, k8s::container_role role) -> plan::container& {
    auto planned = plan_one_container(pod, named, source, role, inputs, config);
    if (!planned)
      planned = plan::container{.name = source["name"].text(), .role = role, .config_error = planned.error().message};
    for (const auto& [name, value] : planned->env) bytes += name.size() + value.size();
    if (bytes > max_update_variable_bytes) source.refuse("the pod's variables exceed 32 MiB");
    planned->edited_image = edited_image_of(source, record);
    return all.emplace_back(std::move(*planned));
  };
  for (const auto& source : k8s::all_containers(pod)) {
    const auto& without_variables = read.containers.at(all.size());
    plan::plan_limits(add(source, listed_role(without_variables)), without_variables, read);
  }
  for (const auto& source : ephemeral_containers_of(pod))
    add(source, k8s::container_role::ephemeral).process_target = source["targetContainerName"].text();
  return all;
}

}  // namespace

string_map set_aside_config_errors(json::value& pod, const k8s::pod_inputs& inputs, const config::settings& config) {
  const field top(pod, "pod");
  const auto read = read_without_variables(pod);
  const auto sources = k8s::all_containers(top);
  string_map errors;
  for (std::size_t index = 0; index < sources.size(); ++index) {
    const auto& container = read.containers.at(index);
    const auto planned = plan_one_container(top, read, sources[index], listed_role(container), inputs, config);
    if (!planned && is_container_config_error(planned.error())) errors[container.name] = planned.error().message;
  }
  const auto& first = read.containers.front();
  const bool start_together = first.role == k8s::container_role::main;
  const bool can_start_any = start_together ? errors.size() < sources.size() : !errors.contains(first.name);
  if (!can_start_any) return {};
  for_each_container(pod, [&errors](json::object& container) {
    if (errors.contains(name_in(container))) remove_variables(container);
  });
  return errors;
}

jobs::amendment plan_amendment(const field& pod, const jobs::record& record, const config::settings& config) {
  const auto read = read_without_variables(pod.value());
  jobs::amendment amended{.fingerprint = spec_fingerprint(pod), .needs = record.spec.job.needs};
  const auto start_time = parse_time(pod["status"]["startTime"].text()).value_or(record.spec.created);
  if (read.deadline > 0) amended.deadline = start_time + (read.deadline * one_second);
  if (!has_a_fixed_size(record.spec.job)) {
    const auto needs = needs_of_pod(read, config);
    amended.needs.cpus = needs.cpus;
    amended.needs.memory_mib = needs.memory_mib;
  }
  auto index = static_cast<std::uint32_t>(record.spec.containers.size());
  for (const auto& each : ephemeral_containers_of(pod)) {
    amended.ephemeral_containers.push_back(
        {each["name"].text(), one_line(each["image"].text(), 1024), k8s::container_role::ephemeral, index++});
  }
  return amended;
}

bool has_edited_images(const field& pod, const jobs::record& record) {
  const auto is_edited = [&record](const field& each) { return !edited_image_of(each, record).empty(); };
  return !ephemeral_containers_of(pod).empty() || std::ranges::any_of(k8s::all_containers(pod), is_edited);
}

plan::pod_update plan_update(json::value pod, const jobs::record& record, const k8s::pod_inputs& inputs,
                             const k8s::registry_logins& logins, const config::settings& config) {
  const auto& progress = record.progress;
  const auto read = read_without_variables(pod);
  const auto slot = progress.state.updates.value_or(journal::update_state{});
  plan::pod_update update{.attempt = progress.state.at.attempt,
                          .fingerprint = spec_fingerprint(field(pod, "pod")),
                          .deadline = record.deadline(),
                          .memory_limit = plan::limit_of(read.limits, "memory").ceil(),
                          .notices = read.notices};
  if (progress.amended)
    update.infeasible_resize = why_beyond_slot(needs_of_pod(read, config), record.spec.job.needs, slot);
  if (!update.infeasible_resize.empty()) restore_allocated_resources(pod);

  plan::pod_plan planned{.containers = plan_containers_again(field(pod, "pod"), read, record, inputs, config)};
  plan::add_logins(planned, config.runtime.logins);
  plan::add_logins(planned, logins);
  update.containers = std::move(planned.containers);
  for (auto index = record.spec.containers.size(); index < update.containers.size(); ++index) {
    const bool has_run = index < progress.earlier.size() && progress.earlier[index].count > 0;
    if (has_run) update.finished.push_back(update.containers[index].name);
  }
  return update;
}

}  // namespace interlink::kubelet
