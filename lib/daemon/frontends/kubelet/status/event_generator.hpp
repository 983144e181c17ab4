#pragma once

#include "daemon/frontends/kubelet/pods/bound_pod.hpp"
#include "daemon/jobs/pods/status.hpp"

namespace interlink::kubelet {

/// A Kubernetes Event about a pod.
struct event {
  bool is_warning = false;
  std::string reason;
  std::string message;
  std::string field_path;  // of the container that it is about
};

/// Turns a pod's successive statuses into the events that `kubectl describe` shows. No IO.
class event_generator {
 public:
  /// The events for what `status` says, and the last one did not.
  std::vector<event> generate(const bound_pod& pod, const pods::pod_status& status);
  /// Whether the pod may have one more event. As under a kubelet, it has a burst and then one in five minutes.
  bool take_allowance(instant now);

 private:
  std::vector<std::uint64_t> emitted_;  // the keys of the last status's events
  instant spent_until_;                 // when the whole burst is available again
};

}  // namespace interlink::kubelet
