#include "daemon/frontends/kubelet/pods/admission.hpp"

#include "daemon/frontends/kubelet/pods/claims.hpp"
#include "daemon/frontends/kubelet/pods/edits.hpp"
#include "daemon/frontends/kubelet/pods/failures.hpp"
#include "daemon/frontends/kubelet/pods/tokens.hpp"
#include "daemon/htcondor/schedd/condor_connection.hpp"
#include "daemon/planner/planner.hpp"
#include "daemon/planner/policy.hpp"
#include "daemon/planner/resolve.hpp"

namespace interlink::kubelet {
namespace {

result<plan::planned_pod> resolve_and_plan(const field& pod, const k8s::pod_inputs& inputs,
                                           const config::settings& config, timestamp start_time) {
  return try_parse([&] { return k8s::resolve_pod(pod, inputs); }).and_then([&](const json::value& request) {
    return plan::plan_pod(request, config, start_time, plan::pod_origin::node);
  });
}

/// With a link, a container can wait for its objects in the job while the others run.
result<plan::planned_pod> plan_around_config_errors(const field& pod, const k8s::pod_inputs& inputs,
                                                    const config::settings& config, timestamp start_time) {
  auto whole = resolve_and_plan(pod, inputs, config, start_time);
  if (whole || !config.link || !is_container_config_error(whole.error())) return whole;
  auto reduced = pod.value();
  const auto errors = try_parse([&] { return set_aside_config_errors(reduced, inputs, config); });
  if (!errors || errors->empty()) return whole;

  auto planned = resolve_and_plan(field(reduced, "pod"), inputs, config, start_time);
  if (!planned) return planned;
  planned->plan.version = plan::format_version;
  for (auto& each : planned->plan.containers) {
    if (errors->contains(each.name)) each.config_error = errors->at(each.name);
  }
  return planned;
}

void take_updates(const field& pod, jobs::pod_spec& spec, plan::pod_plan& plan) {
  spec.fingerprint = spec_fingerprint(pod, false);
  plan.updated_at = spec.created;
  for (std::size_t index = 0; const auto& each : k8s::all_containers(pod))
    plan.containers.at(index++).reads_objects = !k8s::objects_of_variables(each).empty();
}

const config::job_settings& flavor_of(const field& pod, const config::settings& config) {
  const k8s::identity id{.annotations = pod["metadata"]["annotations"].text_map()};
  return plan::choose_flavor(id, config);
}

/// Those that the job is to go ahead of. Throws `validation_error`.
std::vector<plan::token_request> tokens_to_defer(const field& pod, const config::settings& config,
                                                 token_timing timing) {
  if (timing == token_timing::before_submit || !flavor_of(pod, config).runner_path.empty()) return {};
  return tokens_of(pod, k8s::mounted_volumes(pod));
}

void defer_tokens(admitted_pod& admitted, std::vector<plan::token_request> pending) {
  admitted.spec.defers_tokens = true;
  admitted.plan.pending_tokens = std::move(pending);
  admitted.plan.version = plan::format_version;
}

}  // namespace

void mark_addresses(json::value& pod) {
  auto& status = pod.as_object()["status"];
  if (!status.is_object()) status.emplace_object();
  status.get_object()["podIP"] = plan::pod_ip_mark;
  status.get_object()["hostIP"] = plan::host_ip_mark;
}

k8s::pod_inputs inputs_without_objects(const field& pod, const services& known, const config::settings& config) {
  const auto namespace_name = pod["metadata"]["namespace"].text();
  const auto links = pod["spec"]["enableServiceLinks"];
  return {.holder = cat("the namespace ", quote(namespace_name), " has"),
          .service_variables = known.variables_for(namespace_name, !links || links.flag()),
          .default_limits = default_limits(config, pod)};
}

result<admitted_pod> plan_admitted(const field& pod, const k8s::pod_inputs& inputs, const pull_logins& pull,
                                   const config::settings& config) {
  const auto now = wall_now();
  // The pod's deadline counts from here, also if it has waited for an object.
  const auto start_time = parse_time(pod["status"]["startTime"].text()).value_or(now);
  auto planned = plan_around_config_errors(pod, inputs, config, start_time);
  if (!planned) return std::unexpected(planned.error());
  plan::add_logins(planned->plan, pull.logins);
  planned->job.submit_lines =
      cat(planned->job.submit_lines, "\nMY.", schedd::node_attribute, " = \"", config.node.name, "\"");
  auto spec = jobs::make_spec(*planned, now);
  spec.node = config.node.name;
  if (config.link) take_updates(pod, spec, planned->plan);
  for (auto& each : spec.containers) each.source = planned->plan.containers.at(each.index).image;
  for (const auto& each : planned->plan.volumes) {
    if (each.is_pulled()) spec.volume_images[each.image->owner] = each.image->image;
    if (each.folder) spec.folders.push_back(each.folder->name);
  }
  return admitted_pod{std::move(spec), std::move(planned->plan), pull.errors};
}

k8s::resource_list default_limits(const config::settings& config, const field& pod) {
  const auto& flavor = flavor_of(pod, config);
  k8s::resource_list limits{{"cpu", flavor.default_cpu}, {"memory", flavor.default_memory}};
  if (flavor.default_disk) limits["ephemeral-storage"] = *flavor.default_disk;
  return limits;
}

task<result<>> recheck_predicates(k8s_client::client* api, std::string node_name, const json::value* pod) {
  const auto object = co_await api->get("/api/v1/nodes/" + node_name);
  const auto node = object.and_then(
      [](const json::value& read) { return try_parse([&] { return read_node_traits(field(read, "")); }); });
  if (!node) co_return fail("cannot read the Node: " + node.error().message, fault::unavailable);
  co_return check_predicates(field(*pod, "pod"), *node);
}

task<result<admitted_pod>> admit(k8s_client::client* api, const config::settings* config, const services* known,
                                 json::value pod, strings pull_secrets, read_sharing sharing, token_timing timing) {
  if (!known->has_listed()) co_return fail("the cluster's Services have not been read yet", fault::unavailable);
  mark_addresses(pod);
  const field top(pod, "pod");
  const auto namespace_name = top["metadata"]["namespace"].text();
  k8s::pod_inputs inputs;
  std::vector<plan::token_request> pending;
  const auto names = try_parse([&] {
    inputs = inputs_without_objects(top, *known, *config);
    pending = tokens_to_defer(top, *config, timing);
    return k8s::objects_of_pod(top);
  });
  if (!names) co_return std::unexpected(names.error());

  auto objects = co_await fetch_objects(api, namespace_name, *names, sharing);
  if (!objects) co_return std::unexpected(objects.error());
  inputs.objects = std::move(*objects);
  auto persistent_volumes = co_await fetch_persistent_volumes(api, config, top);
  if (!persistent_volumes) co_return std::unexpected(persistent_volumes.error());
  inputs.persistent_volumes = std::move(*persistent_volumes);
  result<issued_tokens> tokens = issued_tokens{token_placeholders(pending)};
  if (pending.empty()) tokens = co_await request_tokens(api, top, k8s::mounted_volumes(top));
  if (!tokens) co_return std::unexpected(tokens.error());
  inputs.tokens = std::move(tokens->by_place);
  const auto pull = co_await fetch_pull_logins(api, namespace_name, pull_secrets, sharing);
  if (!pull) co_return std::unexpected(pull.error());

  auto admitted = plan_admitted(top, inputs, *pull, *config);
  if (!admitted) co_return admitted;
  if (!pending.empty()) {
    defer_tokens(*admitted, std::move(pending));
  } else if (!inputs.tokens.empty()) {
    admitted->plan.refresh_after = tokens->renew_at;
  }
  // Nothing says when a login expires.
  if (!pull_secrets.empty()) admitted->plan.refresh_after = wall_now();
  co_return admitted;
}

}  // namespace interlink::kubelet
