#pragma once

#include "common/io/retry.hpp"
#include "daemon/k8s_client/watch.hpp"
#include "daemon/volumes/folder_jobs.hpp"
#include "daemon/volumes/markers.hpp"
#include "daemon/volumes/provisioning.hpp"

namespace interlink::volumes {

/// What the provisioner asks of the daemon's node.
struct node_view {
  /// It holds the Lease, and no earlier data directory can still have jobs.
  std::function<bool()> is_in_charge;
  std::function<string_map()> labels;
};

/// Makes and reclaims the PersistentVolumes of Policy.StorageClasses. It keeps no state of a claim or a volume that a
/// restart would miss: each pass goes by the objects and the jobs as they are. Without that key it makes no call.
class provisioner {
 public:
  provisioner(const config::settings& config, k8s_client::endpoint& server, pods::service& pods, node_view node);

  void start();

 private:
  /// How an object that waits for the daemon has fared.
  struct attempts {
    instant next;
    io::backoff delays{5min};
    std::string last_warning;
  };
  /// The objects of one watch that wait for the daemon, by UID.
  template <class Object>
  struct worklist {
    std::map<std::string, Object> objects;
    std::map<std::string, Object> listed;  // by a list that is under way
    bool has_listed = false;
  };

  task<> run();
  task<> follow_settings();
  template <class Object, class Reader>
  void watch(k8s_client::watcher listener, worklist<Object>& list, Reader read);
  task<> run_pass();
  task<> remove_unwanted_jobs();
  [[nodiscard]] bool is_due(const std::string& uid) { return steady_now() >= attempts_[uid].next; }
  void postpone(const std::string& uid);

  task<result<>> provision(pending_claim claim);
  /// Empty while a job is making it.
  task<result<std::string>> marker_for(pending_claim claim, std::string class_uid, std::string root);

  task<result<>> reclaim(made_volume known);
  task<result<>> reclaim_if_unchanged(made_volume known);
  task<result<bool>> is_claim_gone(made_volume volume);
  task<result<>> carry_out(reclaim_step step, made_volume volume, plan::shared_folder folder);

  /// An event and a line in the log, unless the object has just had the same.
  task<> warn(json::object about, std::string reason, std::string message);

  const config::settings* config_;
  k8s_client::endpoint* server_;
  node_view node_;
  k8s_client::client api_;
  folder_jobs jobs_;
  marker_store markers_;
  worklist<pending_claim> claims_;
  worklist<made_volume> volumes_;
  std::map<std::string, attempts> attempts_;            // by the UID of each of those
  std::map<std::string, result<json::value>> classes_;  // that this pass has read
  io::auto_reset_event wake_;
  subscription job_changes_;
  std::unique_ptr<io::task_group> watches_;  // null without Policy.StorageClasses
  io::task_group tasks_;
};

}  // namespace interlink::volumes
