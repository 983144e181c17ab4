#pragma once

#include "common/io/task_group.hpp"
#include "daemon/frontends/kubelet/pods/pod_controller.hpp"

namespace interlink::kubelet {

/// Sends runners the logins for their pulls, since those in a plan can be corrected, or expire, while the job waits.
/// A pod's imagePullSecrets are read when its link comes up, and again for as long as a container waits.
class login_syncer {
 public:
  login_syncer(const config::settings& config, k8s_client::endpoint& server, pods::service& pods, pod_controller& bound,
               links::link_server& links);

  void start();
  /// For each new link of one of the node's pods. The runner may be holding its containers back until it gets them.
  void follow(const std::string& uid);

 private:
  struct linked_pod {
    std::uint64_t link = 0;             // tells this link from the pod's next
    std::optional<std::uint64_t> sent;  // the hash of the logins that it has
  };

  task<> poll();
  [[nodiscard]] bool may_pull_again(const std::string& uid) const;
  task<> sync(std::string uid);

  const config::settings* config_;
  pods::service* pods_;
  pod_controller* bound_;
  links::link_server* links_;
  k8s_client::client api_;
  std::unordered_map<std::string, linked_pod> by_uid_;
  std::uint64_t links_seen_ = 0;
  io::work_queue syncs_;
  io::task_group tasks_;
};

}  // namespace interlink::kubelet
