#pragma once

#include "common/plan/update.hpp"
#include "daemon/frontends/kubelet/pods/pod_controller.hpp"

namespace interlink::kubelet {

/// Passes the edits of a pod's spec on to its record and its runner, and answers a runner that asks for the pod as it
/// is now, before it starts a container.
class update_syncer {
 public:
  update_syncer(const config::settings& config, k8s_client::endpoint& server, pods::service& pods,
                pod_controller& bound, links::link_server& links);

  void start();

 private:
  /// What a pod's last sync has dealt with.
  struct last_sync {
    std::uint32_t attempt = 0;
    std::uint32_t answered = 0;     // see `journal::update_state::wanted`
    std::uint64_t fingerprint = 0;  // of the object
    bool had_link = false;
    bool operator==(const last_sync&) const = default;
  };

  /// Nothing if the pod's record and its runner want for nothing.
  [[nodiscard]] std::optional<last_sync> due_sync(const std::string& uid) const;
  void follow(const std::string& uid);
  task<> run_retries();
  task<> sync(std::string uid);
  /// Reads the pod and amends its record. With `for_runner` it goes on to plan an update.
  task<result<plan::pod_update>> read_update(std::string uid, bool for_runner);

  const config::settings* config_;
  k8s_client::endpoint* server_;
  pods::service* pods_;
  pod_controller* bound_;
  links::link_server* links_;
  k8s_client::client api_;
  /// It keeps a sync from being repeated before its outcome shows, and is cleared now and then for the retries.
  std::unordered_map<std::string, last_sync> by_uid_;
  io::work_queue syncs_;
  io::task_group tasks_;
  std::vector<subscription> subscriptions_;
};

}  // namespace interlink::kubelet
