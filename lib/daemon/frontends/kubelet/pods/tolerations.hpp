#pragma once

#include "daemon/frontends/kubelet/node/registration.hpp"
#include "daemon/frontends/kubelet/pods/bound_pod.hpp"
#include "daemon/frontends/kubelet/pods/retry_schedule.hpp"
#include "daemon/k8s_client/client.hpp"

namespace interlink::kubelet {

/// The pod's tolerations, with those that the cluster adds for a lost node raised from five minutes to `seconds`.
/// Nothing if it has none of those. Throws `validation_error`.
std::optional<json::array> raised_tolerations(const field& pod, int seconds);

/// Raises them on the node's pods, in the background. Jobs run on without the daemon, but Kubernetes evicts their pods
/// when these tolerations run out. It lives as long as the loop runs.
class toleration_raiser {
 public:
  using failure_sink = std::function<void(const std::string& uid, const std::string& why)>;

  toleration_raiser(k8s_client::endpoint& server, registration& node, int seconds, failure_sink on_failure)
      : api_(server, 1), node_(&node), seconds_(seconds), on_failure_(std::move(on_failure)) {}

  void start();
  /// Takes each new version of a pod, as it has been read and as it came.
  void note(const bound_pod& pod, const field& object);
  void forget(const std::string& uid);

 private:
  struct pending_patch {
    shared_text namespace_name;
    std::string name;
    shared_text tolerations;  // as JSON
    bool has_failed = false;
  };

  task<> run();
  task<> raise(std::string uid);

  k8s_client::client api_;
  registration* node_;
  int seconds_;
  failure_sink on_failure_;
  std::unordered_map<std::string, pending_patch> by_uid_;
  retry_schedule schedule_;
  instant quiet_until_;  // the log gets one failure in a while, since a missing right fails every pod
};

}  // namespace interlink::kubelet
