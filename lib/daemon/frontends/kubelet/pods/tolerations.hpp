#pragma once

#include "common/io/task_group.hpp"
#include "daemon/frontends/kubelet/pods/bound_pod.hpp"
#include "daemon/frontends/kubelet/pods/retry_schedule.hpp"
#include "daemon/frontends/kubelet/status/event_generator.hpp"
#include "daemon/k8s_client/client.hpp"

namespace interlink::kubelet {

/// The pod's tolerations, with those that the cluster adds for a lost node raised from five minutes to `seconds`.
/// Nothing if it has none of those. Throws `validation_error`.
std::optional<json::array> raised_tolerations(const field& pod, int seconds);

/// Raises them on the node's pods, in the background. Jobs run on without the daemon, but Kubernetes evicts their pods
/// when these tolerations run out.
class toleration_raiser {
 public:
  using event_sink = std::function<void(const std::string& uid, const event& happened)>;
  using burst_test = std::function<bool(const std::string& namespace_name)>;
  /// A pod's start comes first, and one that ends sooner costs no call.
  static constexpr duration usual_delay = 3s;

  /// `await_lease` returns once this daemon is the node. A namespace that `is_in_a_burst` has its starts first.
  toleration_raiser(k8s_client::endpoint& server, int seconds, std::function<task<>()> await_lease, event_sink emit,
                    burst_test is_in_a_burst, duration delay = usual_delay)
      : api_(server, 1),
        seconds_(seconds),
        await_lease_(std::move(await_lease)),
        emit_(std::move(emit)),
        is_in_a_burst_(std::move(is_in_a_burst)),
        delay_(delay) {}

  void start();
  /// Takes each new version of a pod, as it has been read and as it came.
  void update(const bound_pod& pod, const field& object);
  void forget(const std::string& uid);

 private:
  struct pending_patch {
    shared_text namespace_name;
    std::string name;
    instant seen_at;
    shared_text tolerations;  // as JSON
    bool awaits_first_start = false;
    bool has_failed = false;  // and the pod has had its event
  };

  task<> run();
  task<> raise(std::string uid);
  void report_failure(const std::string& uid, const std::string& why);

  k8s_client::client api_;
  int seconds_;
  std::function<task<>()> await_lease_;
  event_sink emit_;
  burst_test is_in_a_burst_;
  duration delay_;
  std::unordered_map<std::string, pending_patch> by_uid_;
  retry_schedule schedule_;
  instant quiet_until_;  // the log gets one failure in a while, since a missing right fails every pod
  io::task_group tasks_;
};

}  // namespace interlink::kubelet
