#include "daemon/planner/containers.hpp"

#include <algorithm>

#include "daemon/planner/hardware.hpp"
#include "daemon/planner/images.hpp"
#include "daemon/planner/policy.hpp"

namespace interlink::plan {
namespace {

/// The last word of `command` interprets the last of `args`. A command such as `sh -c` needs no such help.
void plan_host_mode(container& planned, const k8s::container& source, const config::settings& config) {
  if (!config.policy.host_mode) {
    throw validation_error(
        forbidden_unless(source.where + ".image: host mode is switched off here", "HostMode", "true"),
        fault::forbidden);
  }
  refuse_protections_without_container(source, "host mode");
  if (source.command.empty()) throw validation_error(source.where + ".command: is required in host mode");
  planned.image.clear();
  planned.mounts.clear();
  if (source.args.empty() || source.command.back().starts_with('-')) return;
  planned.command = split(source.command.back(), " ");
  planned.script = source.args.back();
  planned.args.clear();
}

}  // namespace

void refuse_protections_without_container(const k8s::container& source, std::string_view mode) {
  const auto& requested = source.security;
  if (!requested.read_only_root && !requested.no_escalation && !requested.default_seccomp) return;
  throw validation_error(cat(source.where, ".securityContext: ", mode, " has no container, so it cannot keep ",
                             "readOnlyRootFilesystem, allowPrivilegeEscalation or a seccompProfile"));
}

k8s::quantity limit_of(const k8s::resource_list& limits, std::string_view resource) {
  const auto found = limits.find(resource);
  return found != limits.end() ? found->second : k8s::quantity();
}

void plan_limits(container& planned, const k8s::container& source, const k8s::pod& pod) {
  planned.memory_limit = limit_of(source.limits, "memory").ceil();
  const auto cpus = limit_of(source.limits.contains("cpu") ? source.limits : pod.limits, "cpu");
  planned.millicpu_limit = std::min(cpus, k8s::quantity::of(INT32_MAX)).thousandths();
  planned.resize_key.clear();
  for (const auto& resource : source.restarts_on_resize) {
    const auto in_thousandths = [&resource](const k8s::resource_list& amounts) {
      return std::min(limit_of(amounts, resource), k8s::quantity::of(INT64_MAX / 1000)).thousandths();
    };
    planned.resize_key += cat(resource, " ", in_thousandths(source.requests), " ", in_thousandths(source.limits), ";");
  }
}

container plan_container(const k8s::container& source, const k8s::pod& pod, const config::settings& config) {
  auto image = plan_image(source.image, source.where + ".image", pod.id, config);
  container planned{.name = source.name,
                    .role = source.role,
                    .image = std::move(image.image),
                    .command = source.command,
                    .args = source.args,
                    .env = source.env,
                    .working_dir = source.working_dir,
                    .mounts = source.mounts,
                    .probes = config.probes.enabled ? source.probes : k8s::probe_set{},
                    .post_start = source.post_start,
                    .pre_stop = source.pre_stop,
                    .stop_signal = source.stop_signal,
                    .termination_path = source.termination_path,
                    .logs_as_message = source.logs_as_message,
                    .gpu_flag = gpu_flag(source)};
  plan_limits(planned, source, pod);
  planned.storage_limit = limit_of(source.limits, "ephemeral-storage").ceil();
  planned.pull = source.pull;
  planned.image_roots = std::move(image.roots);
  planned.restart = source.restart;
  planned.restart_rules = source.restart_rules;
  planned.file_variables = source.file_variables;
  if (config.link) planned.console = source.console;
  if (source.security != k8s::security_context{}) planned.security = source.security;
  planned.env.emplace("HOSTNAME", pod.hostname);
  if (const auto address = annotation(pod.id, "interlink.eu/pod-ip"); is_word(address, ".:")) {
    planned.env.emplace("POD_IP", address);
  }
  if (is_host_image(planned.image)) plan_host_mode(planned, source, config);
  return planned;
}

}  // namespace interlink::plan
