#pragma once

#include <unordered_map>

#include "daemon/frontends/kubelet/status/status.hpp"

/// When a pod is published as Failed. Most controllers replace such a pod at once, with no back-off, so a cause that
/// lasts would fill the cluster with pods. No IO.
namespace interlink::kubelet {

/// Whether a start would fail again for as long as the pod and the config stay as they are.
bool is_refusal(const error& cause);
/// Whether the pod waits for a ConfigMap, a Secret or a key that one of its volumes names.
bool lacks_a_volume(const error& cause);
/// Whether a kubelet would have the container wait with CreateContainerConfigError.
bool is_container_config_error(const error& cause);
/// A refused pod fails, unless its controller would replace it or a kubelet would have it wait. Any other waits, until
/// its deadline.
pods::pod_status status_after_failed_start(const bound_pod& pod, const error& cause, timestamp now);

/// Slows down a controller whose pods keep failing for a cause outside their containers, such as a hold or a removal
/// of each job. The first failure is published at once. Each later one waits as long as the series has lasted, up to
/// five minutes, which is how a kubelet's CrashLoopBackOff grows.
class replacement_backoff {
 public:
  /// From when on the pod's failure may be published. Ask once for each pod.
  timestamp record_failure(const bound_pod& pod, timestamp now);

 private:
  struct series {
    timestamp first = 0;
    timestamp last = 0;
  };

  std::unordered_map<std::string, series> by_controller_;
};

/// Whether `replacement_backoff` applies to the pod in this state.
bool would_be_replaced(const bound_pod& pod, const pods::pod_status& status);
/// The status of a failed pod until then: its containers wait, with the cause.
pods::pod_status status_in_backoff(pods::pod_status failed, timestamp until);

}  // namespace interlink::kubelet
