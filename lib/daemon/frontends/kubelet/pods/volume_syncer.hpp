#pragma once

#include "daemon/frontends/kubelet/pods/pod_controller.hpp"
#include "daemon/links/link_server.hpp"

namespace interlink::kubelet {

/// Sends running pods their volumes anew, when a ConfigMap, a Secret or the pod's own labels have changed, or a token
/// is due. Objects are read one by one, since a watch would take the right to list all Secrets.
/// It lives as long as the loop runs.
class volume_syncer {
 public:
  volume_syncer(const config::settings& config, k8s_client::endpoint& server, pods::service& pods,
                pod_controller& bound, links::link_server& links);

  void start();
  /// For each new link of one of the node's pods.
  void follow(const std::string& uid);
  /// Is called once for each such link, when its volumes are known to be recent, or an attempt at that has ended.
  std::function<void(const std::string& uid)> on_first_refresh;

 private:
  /// A namespace, and an object in it.
  using object_place = std::pair<std::string, k8s::object_name>;

  struct sent_volume {
    std::uint64_t hash = 0;  // of its files, but for its tokens
    timestamp renew_at = INT64_MAX;
  };

  /// What a linked pod's volumes were last made from.
  struct followed_pod {
    std::uint64_t link = 0;  // tells this link from the pod's next
    bool awaits_first_refresh = false;
    timestamp due = 0;
    std::uint64_t metadata_hash = 0;
    std::map<k8s::object_name, std::uint64_t> objects;
    std::map<std::string, sent_volume> volumes;
    std::set<std::uint64_t> errors;  // the hashes of those that its events have told, while they last
  };

  /// One refresh of one pod.
  struct pod_refresh {
    std::string uid;
    followed_pod before;
    followed_pod after;
  };

  task<> keep_looking();
  task<> poll_objects();
  task<> refresh(std::string uid);
  task<result<>> refresh_volumes(pod_refresh* turn, std::string path);
  task<result<sent_volume>> refresh_volume(pod_refresh* turn, field pod, field volume);
  void report(pod_refresh& turn, const std::string& error_message);

  const config::settings* config_;
  k8s_client::endpoint* server_;
  pods::service* pods_;
  pod_controller* bound_;
  links::link_server* links_;
  k8s_client::client api_;
  std::unordered_map<std::string, followed_pod> by_uid_;
  std::uint64_t links_seen_ = 0;
  io::work_queue refreshes_;
};

}  // namespace interlink::kubelet
