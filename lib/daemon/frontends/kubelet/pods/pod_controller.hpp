#pragma once

#include "common/io/task_group.hpp"
#include "common/io/work_queue.hpp"
#include "daemon/frontends/kubelet/node/registration.hpp"
#include "daemon/frontends/kubelet/pods/admission.hpp"
#include "daemon/frontends/kubelet/pods/pod_cache.hpp"
#include "daemon/frontends/kubelet/pods/retry_schedule.hpp"
#include "daemon/frontends/kubelet/pods/start_queue.hpp"
#include "daemon/frontends/kubelet/pods/token_backfill.hpp"
#include "daemon/frontends/kubelet/pods/tolerations.hpp"
#include "daemon/frontends/kubelet/status/event_recorder.hpp"
#include "daemon/links/link_server.hpp"
#include "daemon/network/pod_network.hpp"

namespace interlink::kubelet {

/// Brings the daemon's pods in line with those that are bound to the node, and their objects in line with the daemon.
/// It feeds each pod's `bound_pod_fsm`, which decides, and carries out the actions.
class pod_controller {
 public:
  /// `network` is null without Network.PodCIDR.
  pod_controller(const config::settings& config, k8s_client::endpoint& server, pods::service& pods,
                 const links::link_server& links, registration& node, network::pod_network* network);

  void start();
  /// Gives each refused pod that waits another try.
  void follow_settings();

  /// Null if no such pod is bound here. It is good until the next `co_await`.
  [[nodiscard]] const bound_pod* find(std::string_view namespace_name, std::string_view name) const {
    return cache_.object(namespace_name, name);
  }
  [[nodiscard]] const bound_pod* find(const std::string& uid) const { return cache_.object(uid); }
  [[nodiscard]] bool has_listed() const { return has_listed_; }
  /// It is dropped if the pod has had too many, or this daemon is not the node.
  void record_event(const std::string& uid, const event& happened);
  [[nodiscard]] const services& known_services() const { return services_; }
  /// A pod's object or its record may have changed. This daemon holds the Lease.
  callback_list<const std::string& /*uid*/> on_sync;

 private:
  /// What the calls of one start hand on to each other. It may hold secrets, so it lasts no longer than the start.
  struct start_data {
    fair_queue::entry turn;
    io::semaphore::permit admission_permit;
    json::value object;
    admitted_pod admitted;
  };

  // Where the events come from, in pod_controller.cpp.
  void watch_pods_of(const std::string& node);
  [[nodiscard]] std::set<std::string> former_node_names() const;
  void update_object(const field& object, bool is_listed);
  void update_from_response(const json::value& object);
  void erase_object(const std::string& uid, std::optional<int> grace_period);
  void erase_unlisted(const std::string& node);
  task<> delete_orphaned_record(std::string uid, std::optional<int> grace_period);
  task<> run_resync();
  task<> run_mark_pruning();
  task<> run_retries();
  task<> run_starts();
  task<> run_postponed_syncs();

  // Stepping a pod and carrying out its actions, in pod_worker.cpp.
  [[nodiscard]] pod_context context_of(const std::string& uid) const;
  /// These two carry out all actions but the call, which they return.
  std::optional<pod_call> dispatch(const std::string& uid, pod_event::any happened);
  std::optional<pod_call> apply(const std::string& uid, pod_actions actions);
  task<> sync_pod(std::string uid);
  task<> start_pod(std::string uid);
  /// Dispatches the event, and then the outcome of each call, until no call follows. `data` is null in a sync.
  task<> run_calls(std::string uid, pod_event::any first, start_data* data);
  task<std::optional<pod_event::any>> perform(std::string uid, pod_call call, start_data* data);
  task<pod_event::any> read_object(std::string uid, start_data* data);
  task<pod_event::any> admit_object(std::string uid, bool is_in_bulk, start_data* data);
  task<pod_event::any> write_status(std::string uid, pod_call call);
  task<pod_event::any> create_record(std::string uid, start_data* data);
  task<> delete_record(std::string uid, std::optional<int> grace_period);
  task<pod_event::any> delete_object(std::string uid);

  const config::settings* config_;
  k8s_client::endpoint* server_;
  pods::service* pods_;
  const links::link_server* links_;
  registration* node_;
  network::pod_network* network_;
  k8s_client::client status_api_;
  k8s_client::client admission_api_;

  pod_cache cache_;
  bool has_listed_ = false;
  bool knows_every_pod_ = false;  // the last list of this node's pods skipped none
  retry_schedule retries_;
  replacement_backoff replacements_;
  bool has_read_journals_ = false;  // since the daemon's start
  start_queue turns_;
  io::auto_reset_event start_queued_;
  io::semaphore admissions_;                                 // bounds the pods whose dependencies are being fetched
  std::unordered_map<std::string, start_data> next_starts_;  // of those that wait in `starts_`
  k8s_client::shared_reads shared_reads_;

  event_recorder event_recorder_;
  services services_;
  toleration_raiser tolerations_;
  token_backfill tokens_;
  io::work_queue syncs_;
  io::work_queue starts_;
  std::vector<subscription> subscriptions_;  // to the pod service and the network
  io::task_group tasks_;
};

}  // namespace interlink::kubelet
