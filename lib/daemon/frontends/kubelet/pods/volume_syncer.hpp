#pragma once

#include "common/io/task_group.hpp"
#include "common/io/work_queue.hpp"
#include "daemon/frontends/kubelet/status/event_generator.hpp"
#include "daemon/k8s_client/client.hpp"
#include "daemon/planner/inputs.hpp"

namespace interlink::kubelet {

/// The node's running pods, as `volume_syncer` needs them.
class volume_targets {
 public:
  virtual ~volume_targets() = default;

  /// Null if no such pod is bound here. It is good until the next `co_await`.
  [[nodiscard]] virtual const bound_pod* find(const std::string& uid) const = 0;
  [[nodiscard]] virtual bool has_link(const std::string& uid) const = 0;
  /// Has the pod's runner replace all files of the volume.
  virtual task<result<>> send_volume(std::string uid, std::string volume, std::string files) = 0;
  virtual void record_event(const std::string& uid, const event& happened) = 0;
  /// Is called once for each link, when its volumes are known to be recent, or an attempt at that has ended.
  virtual void on_first_refresh(const std::string& uid) = 0;
};

/// Sends running pods their volumes anew, when a ConfigMap, a Secret or the pod's own labels have changed, or a token
/// is due. Objects are read one by one, since a watch would take the right to list all Secrets.
/// As under a kubelet, a projected volume is written whole or not at all: while one of its sources fails, its token is
/// not renewed either.
class volume_syncer {
 public:
  volume_syncer(const config::settings& config, k8s_client::endpoint& server, volume_targets& targets);

  void start();
  /// For each new link of one of the node's pods.
  void follow(const std::string& uid, timestamp planned_at);

 private:
  /// A namespace, and an object in it.
  using namespaced_object = std::pair<std::string, k8s::object_name>;

  struct sent_volume {
    std::uint64_t hash = 0;  // of its files, but for its tokens
    timestamp renew_at = INT64_MAX;
  };

  /// What a linked pod's volumes were last made from.
  struct followed_pod {
    std::uint64_t link = 0;  // tells this link from the pod's next
    bool awaits_first_refresh = false;
    timestamp due = 0;  // of the next refresh
    std::uint64_t metadata_hash = 0;
    std::map<k8s::object_name, std::uint64_t> objects;  // the hash of each
    std::map<std::string, sent_volume> volumes;
    std::set<std::uint64_t> errors;  // the hashes of those that have had an event, while they last
  };

  /// One refresh of one pod.
  struct pod_refresh {
    std::string uid;
    followed_pod before;
    followed_pod after;
  };

  task<> run_resync();
  task<> poll_objects();
  task<> refresh(std::string uid);
  task<result<>> refresh_volumes(pod_refresh* attempt, std::string path);
  task<result<sent_volume>> refresh_volume(pod_refresh* attempt, field pod, field volume);
  void report(pod_refresh& attempt, const std::string& error_message);

  const config::settings* config_;
  k8s_client::endpoint* server_;
  volume_targets* targets_;
  k8s_client::client api_;
  std::unordered_map<std::string, followed_pod> by_uid_;
  std::uint64_t links_seen_ = 0;
  io::work_queue refreshes_;
  io::task_group tasks_;
};

}  // namespace interlink::kubelet
