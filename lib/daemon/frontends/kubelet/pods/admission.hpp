#pragma once

#include "daemon/frontends/kubelet/pods/dependencies.hpp"
#include "daemon/frontends/kubelet/pods/predicates.hpp"
#include "daemon/frontends/kubelet/pods/services.hpp"
#include "daemon/jobs/state/record.hpp"
#include "daemon/k8s_client/client.hpp"
#include "daemon/planner/inputs.hpp"

namespace interlink::kubelet {

/// All that `pods::service::create` needs.
struct admitted_pod {
  jobs::pod_spec spec;
  plan::pod_plan plan;
  strings pull_errors;
  std::shared_ptr<const void> address_reservation;  // to be kept until the pod has its record
};

/// `check_predicates` for a pod that does not fit the Node as it was last read. The scheduler may have seen a newer
/// one.
task<result<>> recheck_predicates(k8s_client::client* api, std::string node_name, const json::value* pod);

enum class token_timing : std::uint8_t {
  before_submit,
  after_submit,  // unless the pod's runner may be too old for that
};

/// Fetches what the pod names, and plans it. `fault::not_found` and `fault::unavailable` mean that it is to wait and
/// try again. Any other failure refuses it.
task<result<admitted_pod>> admit(k8s_client::client* api, const config::settings* config, const services* known,
                                 json::value pod, strings pull_secrets, read_sharing sharing, token_timing timing);
/// Its last step, once all has been fetched. No IO.
result<admitted_pod> plan_admitted(const field& pod, const k8s::pod_inputs& inputs, const pull_logins& pull,
                                   const config::settings& config);

/// No execute machine is known to the daemon, so the runner fills these in.
void mark_addresses(json::value& pod);
/// Throws `validation_error`.
k8s::pod_inputs inputs_without_objects(const field& pod, const services& known, const config::settings& config);
/// What a container's limits count as in the downward API, where it states none.
k8s::resource_list default_limits(const config::settings& config, const field& pod);

}  // namespace interlink::kubelet
