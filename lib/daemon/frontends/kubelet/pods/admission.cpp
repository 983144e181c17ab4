#include "daemon/frontends/kubelet/pods/admission.hpp"

#include "daemon/planner/resolve.hpp"
#include "daemon/planner/planner.hpp"
#include "daemon/planner/policy.hpp"
#include "daemon/htcondor/schedd/condor_connection.hpp"

namespace interlink::kubelet {
namespace {

/// No machine is known yet, so the runner fills these in.
void mark_addresses(json::value& pod) {
  auto& status = pod.as_object()["status"];
  if (!status.is_object()) status.emplace_object();
  status.get_object()["podIP"] = plan::pod_ip_mark;
  status.get_object()["hostIP"] = plan::host_ip_mark;
}

}  // namespace

result<admitted_pod> plan_admitted(const field& pod, const kube::pod_inputs& inputs, const pull_logins& pull,
                                   const config::settings& site) {
  const auto now = wall_now();
  // The pod's deadline counts from here, also if it has waited for an object.
  const auto start_time = parse_time(pod["status"]["startTime"].text()).value_or(now);
  auto planned = reading([&] { return kube::resolve_pod(pod, inputs); }).and_then([&](const json::value& request) {
    return plan::plan_pod(request, site, start_time);
  });
  if (!planned) return std::unexpected(planned.error());
  plan::add_logins(planned->plan, pull.logins);
  planned->job.submit_lines =
      cat(planned->job.submit_lines, "\nMY.", schedd::node_attribute, " = \"", site.node.name, "\"");
  auto spec = tracking::make_spec(*planned, now);
  spec.node = site.node.name;
  for (auto& each : spec.containers) each.source = planned->plan.containers.at(each.index).image;
  return admitted_pod{std::move(spec), std::move(planned->plan), pull.problems};
}

kube::resource_list default_limits(const config::settings& site, const field& pod) {
  const kube::identity id{.annotations = pod["metadata"]["annotations"].text_map()};
  const auto& flavor = plan::choose_flavor(id, site);
  kube::resource_list limits{{"cpu", flavor.default_cpu}, {"memory", flavor.default_memory}};
  if (flavor.default_disk) limits["ephemeral-storage"] = *flavor.default_disk;
  return limits;
}

task<result<admitted_pod>> admit(apiserver::client* api, const config::settings* site, const services* known,
                                 json::value pod, strings pull_secrets) {
  if (!known->has_listed()) co_return fail("the cluster's Services have not been read yet", fault::unavailable);
  mark_addresses(pod);
  const field top(pod, "pod");
  const auto space = top["metadata"]["namespace"].text();
  kube::pod_inputs inputs{.holder = cat("the namespace ", quote(space), " has")};
  const auto names = reading([&] {
    const auto links = top["spec"]["enableServiceLinks"];
    inputs.service_variables = known->variables_for(space, !links || links.flag());
    inputs.default_limits = default_limits(*site, top);
    return kube::objects_of_pod(top);
  });
  if (!names) co_return std::unexpected(names.error());

  auto objects = co_await fetch_objects(api, space, *names);
  if (!objects) co_return std::unexpected(objects.error());
  inputs.objects = std::move(*objects);
  auto tokens = co_await request_tokens(api, top, kube::mounted_volumes(top));
  if (!tokens) co_return std::unexpected(tokens.error());
  inputs.tokens = std::move(tokens->by_place);
  const auto pull = co_await fetch_pull_logins(api, space, pull_secrets);
  if (!pull) co_return std::unexpected(pull.error());

  auto admitted = plan_admitted(top, inputs, *pull, *site);
  if (!admitted) co_return admitted;
  if (!inputs.tokens.empty()) admitted->plan.refresh_after = tokens->renew_at;
  // Nothing says when a login expires.
  if (!pull_secrets.empty()) admitted->plan.refresh_after = wall_now();
  co_return admitted;
}

}  // namespace interlink::kubelet
