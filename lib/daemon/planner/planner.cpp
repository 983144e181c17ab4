#include "daemon/planner/planner.hpp"

#include <algorithm>
#include <set>

#include "daemon/planner/checkpoint.hpp"
#include "daemon/planner/containers.hpp"
#include "daemon/planner/gang.hpp"
#include "daemon/planner/hardware.hpp"
#include "daemon/planner/labels.hpp"
#include "daemon/planner/network.hpp"
#include "daemon/planner/persistent_volumes.hpp"
#include "daemon/planner/policy.hpp"
#include "daemon/planner/priority.hpp"
#include "daemon/planner/resources.hpp"
#include "daemon/planner/staging.hpp"
#include "daemon/planner/volumes.hpp"

namespace interlink::plan {
namespace {

void plan_runtime(pod_plan& plan, const k8s::identity& id, const config::settings& config) {
  plan.runtime = config.runtime.path.empty() ? config.runtime.name : config.runtime.path;
  plan.image_cache = config.runtime.image_cache;
  plan.image_cache_bytes = config.runtime.image_cache_bytes;
  for (const auto& option : config.runtime.options) {
    const bool holds_its_value = option.starts_with('-') && option.find(' ') < option.find('=');
    const auto words = holds_its_value ? shell_words(option).value_or(strings{option}) : strings{option};
    plan.runtime_options.insert(plan.runtime_options.end(), words.begin(), words.end());
  }
  for (const auto* key : {"slurm-job.vk.io/singularity-mounts", "slurm-job.vk.io/singularity-options",
                          "htcondor-job.vk.io/singularity-options"}) {
    const auto words = shell_words(shell_annotation(id, key, config));
    if (!words) refuse_annotation(key, "leaves a quotation open");
    plan.runtime_options.insert(plan.runtime_options.end(), words->begin(), words->end());
  }

  const auto pre_exec = shell_annotation(id, "slurm-job.vk.io/pre-exec", config);  // interLink's mesh writes this one
  const auto own_pre_exec = shell_annotation(id, "htcondor-job.vk.io/pre-exec", config);
  strings steps{config.runtime.command_prefix, shell_annotation(id, "interlink.eu/wstunnel-client-commands", config),
                pre_exec, own_pre_exec};
  std::erase_if(steps, [](const std::string& step) { return trim(step).empty(); });
  plan.pre_exec_script = join(steps, "\n");
  plan.mesh = pre_exec.contains("$TMPDIR/mesh.sh");
  if (const auto address = annotation(id, "interlink.eu/pod-ip"); is_word(address, ".:"))
    plan.pre_exec_env["POD_IP"] = address;
}

void plan_process_one(pod_plan& plan, const k8s::identity& id) {
  constexpr std::string_view key = "htcondor-job.vk.io/process-one";
  for (const auto& name : split(annotation(id, key), ", \t\n")) {
    const auto named = std::ranges::find(plan.containers, name, &container::name);
    if (named == plan.containers.end()) refuse_annotation(key, cat("there is no container ", quote(name)));
    if (named->image.empty()) refuse_annotation(key, cat(quote(name), " runs in host mode"));
    named->process_one = true;
  }
}

bool is_beyond_version_1(const pod_plan& plan) {
  const auto has_new_fields = [](const container& each) {
    return !each.restart_rules.empty() || !each.file_variables.empty();
  };
  return plan.shares_processes || std::ranges::any_of(plan.containers, has_new_fields) ||
         std::ranges::any_of(plan.volumes, needs_version_2);
}

void plan_containers(planned_pod& planned, const field& request, const config::settings& config) {
  auto& plan = planned.plan;
  plan.restart = planned.pod.restart;
  plan.memory_limit = limit_of(planned.pod.limits, "memory").ceil();
  plan.fs_group = k8s::read_fs_group(request["pod"]["spec"]);
  for (const auto& each : planned.pod.containers) plan.containers.push_back(plan_container(each, planned.pod, config));
  plan.volumes = plan_volumes(request, planned.pod, config);
  plan.shares_processes = request["pod"]["spec"]["shareProcessNamespace"].flag();
  if (is_beyond_version_1(plan)) plan.version = format_version;
  add_logins(plan, config.runtime.logins);
  plan.notices = planned.pod.notices;
  plan_process_one(plan, planned.pod.id);
  for (const auto& each : plan.containers) {
    if (each.image.empty() && each.security)
      plan.notices.push_back(cat("the securityContext of ", each.name, " does not apply in host mode"));
  }
  for (const auto& each : planned.pod.containers) {
    if (each.console && !config.link)
      plan.notices.push_back(cat(each.name, " has no stdin or tty, since the daemon has no Link to attach through"));
  }
  // Without ExportPodData some volumes stay behind, and their mounts with them.
  std::set<std::string_view> planned_volumes;
  for (const auto& each : plan.volumes) planned_volumes.insert(each.name);
  for (auto& each : plan.containers) {
    std::erase_if(each.mounts, [&](const k8s::mount& mount) { return !planned_volumes.contains(mount.volume); });
  }
}

void plan_script(planned_pod& planned, const field& script, const config::settings& config) {
  if (!config.policy.shell_annotations) {
    script.refuse(forbidden_unless("is switched off here", "ShellAnnotations", "true"), fault::forbidden);
  }
  for (const auto& each : planned.pod.containers) refuse_protections_without_container(each, "a job script");
  planned.scripted = true;
  planned.plan.containers.push_back({.name = "job-script", .script = script.text()});
}

}  // namespace

void add_logins(image_source& source, const k8s::registry_logins& logins) {
  if (!source.image.starts_with("docker://") && !source.image.starts_with("oras://")) return;
  const auto name = k8s::image_name::parse(source.image.substr(source.image.find("//") + 2));
  if (!name) return;
  auto all = k8s::logins_for(*name, logins);
  for (auto& earlier : source.logins) {
    if (!std::ranges::contains(all, earlier)) all.push_back(std::move(earlier));
  }
  source.logins = std::move(all);
}

void add_logins(pod_plan& plan, const k8s::registry_logins& logins) {
  for (auto& each : plan.containers) {
    auto source = image_of(each);
    add_logins(source, logins);
    if (source.logins.empty()) continue;
    each.login = source.logins.front();
    each.more_logins.assign(source.logins.begin() + 1, source.logins.end());
  }
  for (auto& each : plan.volumes) {
    if (each.image) add_logins(*each.image, logins);
  }
}

result<planned_pod> plan_pod(const json::value& request, const config::settings& config, timestamp now,
                             pod_origin origin) {
  return try_parse([&] {
    const field body(request, "");
    if (!body["pod"]) body["pod"].refuse("is required");
    if (origin != pod_origin::node && body[persistent_volumes_key])
      body[persistent_volumes_key].refuse("is not part of a request");
    planned_pod planned{.pod = k8s::read_pod(body["pod"])};
    const auto& pod = planned.pod;
    auto& plan = planned.plan;
    plan.name = pod.id.name;
    plan.grace_period = pod.grace_period;
    plan.deadline = pod.deadline > 0 ? now + (pod.deadline * one_second) : 0;
    plan.daemon_networks = config.probes.daemon_networks.value_or(strings{});
    // With several access points the pod may go either way, which the runner then reads from the job's ad.
    plan.spooled = config.htcondor.remote() && !config.names_access_points();
    plan.max_log_bytes = config.max_log_bytes;
    check_runtime_class(body["pod"]["spec"]["runtimeClassName"], config);
    plan_runtime(plan, pod.id, config);
    if (body["jobScript"].text().empty()) {
      plan_containers(planned, body, config);
    } else {
      plan_script(planned, body["jobScript"], config);
    }

    const auto& flavor = choose_flavor(pod.id, config);
    const auto totals = effective_resources(pod);
    auto hardware = plan_hardware(pod, totals, config);
    std::ranges::move(selected_hardware(body["pod"]["spec"], config.inventory.gpus),
                      std::back_inserter(hardware.requirements));
    strings architectures;
    if (!flavor.architectures.empty()) {
      architectures = selected_architectures(body["pod"]["spec"], flavor.architectures);
      hardware.requirements.push_back(architecture_requirement(architectures));
    }
    plan_gang(planned, body["pod"]["metadata"], flavor, config);
    if (planned.gang.size > 0) hardware.requirements.push_back(gang_requirement());
    plan.interconnect = hardware.interconnect;
    plan_network(planned, body["pod"]["spec"], config, origin);
    planned.queue_timeout = flavor.queue_timeout_seconds;
    plan.pull_timeout = flavor.image_pull_timeout_seconds;
    plan.may_requeue = true;
    planned.hold_timeout = flavor.hold_timeout_seconds;
    planned.job = {.needs = job_resources(totals, hardware.gpus, flavor),
                   .grace_period = pod.grace_period,
                   .runner_path = flavor.runner_path,
                   .architectures = join(architectures, " ")};
    plan_priority(planned, body["pod"]["spec"], flavor);
    auto lines = plan_staging(planned, flavor, config);
    // An HTCondor-CE gives its copy of the job this many minutes. The config's own lines come later, and so win.
    const auto minutes = (std::int64_t{pod.deadline} + pod.grace_period + 119) / 60;
    if (pod.deadline > 0) lines.push_back(cat("MY.maxWallTime = ", minutes));
    lines.push_back(submit_lines(pod.id, flavor, hardware));
    planned.job.submit_lines = join(lines, "\n");
    planned.job.needs.disk_kib = job_disk_kib(totals, plan, flavor);
    plan_checkpoint(planned, flavor);
    return planned;
  });
}

}  // namespace interlink::plan
