#pragma once

#include "kubelet/pod_keeper.hpp"
#include "reach/hub.hpp"

namespace interlink::kubelet {

/// Sends running pods their volumes anew, when a ConfigMap, a Secret or the pod's own labels have changed, or a token
/// is due. Objects are read one by one, since a watch would take the right to list all Secrets.
/// It lives as long as the loop runs.
class volume_keeper {
 public:
  volume_keeper(const config::settings& site, apiserver::endpoint& server, pods::service& pods, pod_keeper& bound,
                reach::hub& links);

  void start();

 private:
  /// A namespace, and an object in it.
  using object_place = std::pair<std::string, kube::object_name>;

  struct sent_volume {
    std::uint64_t hash = 0;  // of its files, but for its tokens
    timestamp renew_at = INT64_MAX;
  };

  /// What a linked pod's volumes were last made from.
  struct followed_pod {
    timestamp due = 0;
    std::uint64_t metadata_hash = 0;
    std::map<kube::object_name, std::uint64_t> objects;
    std::map<std::string, sent_volume> volumes;
  };

  void follow(const std::string& uid);
  task<> keep_looking();
  task<> poll_objects();
  task<> refresh(std::string uid);
  task<result<followed_pod>> refresh_volumes(std::string uid, json::value pod, followed_pod before);
  task<result<sent_volume>> refresh_volume(std::string uid, field pod, field volume, kube::pod_inputs* inputs,
                                           sent_volume before);

  const config::settings* site_;
  pods::service* pods_;
  pod_keeper* bound_;
  reach::hub* links_;
  apiserver::client api_;
  std::unordered_map<std::string, followed_pod> by_uid_;
  os::work_queue refreshes_;
};

}  // namespace interlink::kubelet
