#pragma once

#include <unordered_map>

#include "common/io/retry.hpp"
#include "common/io/work_queue.hpp"
#include "daemon/frontends/kubelet/node/registration.hpp"
#include "daemon/frontends/kubelet/pods/admission.hpp"
#include "daemon/frontends/kubelet/pods/failures.hpp"
#include "daemon/frontends/kubelet/pods/retry_schedule.hpp"
#include "daemon/frontends/kubelet/pods/tolerations.hpp"
#include "daemon/frontends/kubelet/status/event_recorder.hpp"
#include "daemon/links/link_server.hpp"

namespace interlink::kubelet {

/// Brings the daemon's pods in line with those that are bound to the node, and their objects in line with the daemon.
/// Each pass looks at the whole of a pod, so a missed event is no loss. It lives as long as the loop runs.
class pod_controller {
 public:
  pod_controller(const config::settings& config, k8s_client::endpoint& server, pods::service& pods,
                 const links::link_server& links, registration& node);

  void start();
  /// Gives each refused pod that waits another try.
  void follow_settings();

  /// Null if no such pod is bound here. It is good until the next `co_await`.
  [[nodiscard]] const bound_pod* find(std::string_view namespace_name, std::string_view name) const;
  [[nodiscard]] const bound_pod* find(const std::string& uid) const;
  [[nodiscard]] bool has_listed() const { return has_listed_; }
  void record(const std::string& uid, const event& happened);

 private:
  struct kept_pod {
    bound_pod object;
    event_generator events;
    std::unique_ptr<pods::pod_status> last;  // from when its record was forgotten
    /// The last write, and what the API server made of it. It may drop or add fields, which is no reason to repeat it.
    std::uint64_t written = 0;
    std::optional<int> grace_passed_on;
    bool is_listed = true;
    bool is_starting = false;
    bool is_released = false;
    bool was_running_before = false;     // an earlier run of the daemon has told its story so far
    bool needs_another_look = false;     // its status can change with no word from the API server or its machine
    bool is_marked_by_this_run = false;  // so any job that it has is known
    io::backoff retries{15s};
    duration refusal_wait{};           // before its next start, if the last was refused
    timestamp failure_shown_from = 0;  // see `replacement_backoff`; 0 until it has failed
  };

  // Following the API server, in pod_keeper.cpp.
  void follow(const std::string& node);
  [[nodiscard]] std::set<std::string> former_names() const;
  void take(const field& object, bool is_listed);
  void take_answer(const json::value& object);
  void drop(const std::string& uid, std::optional<int> grace_period);
  void drop_unlisted(const std::string& node);
  task<> keep_looking();
  task<> run_retries();
  void retry_later(const std::string& uid);
  kept_pod* kept(const std::string& uid);

  // One pod's pass, in pod_steps.cpp.
  task<> sync(std::string uid);
  [[nodiscard]] local_knowledge knowledge_of(const kept_pod& pod) const;
  task<result<>> take_step(std::string uid, step next);
  task<result<>> show_record(std::string uid);
  task<result<>> show(std::string uid, pods::pod_status status, bool is_taken);
  task<result<>> write_status(std::string uid, pods::pod_status status, bool is_taken, bool only_if_unchanged);
  task<result<>> show_the_end(std::string uid);
  task<result<>> release(std::string uid);
  static std::string path_of_pod(const bound_pod& pod) {
    return k8s_client::path_of(pod.namespace_name, "pods", pod.name);
  }

  // A pod's start, in pod_start.cpp.
  task<> start_pod(std::string uid);
  task<result<>> try_to_start(std::string uid);
  task<result<std::optional<admitted_pod>>> prepare(std::string uid);
  task<> show_failed_start(std::string uid, error cause);
  void end_start(const std::string& uid);
  [[nodiscard]] bool may_start(const std::string& uid);

  const config::settings* config_;
  k8s_client::endpoint* server_;
  pods::service* pods_;
  const links::link_server* links_;
  registration* node_;
  k8s_client::client statuses_;
  k8s_client::client supplies_;
  event_recorder event_recorder_;
  services services_;
  toleration_raiser tolerations_;

  std::unordered_map<std::string, kept_pod> by_uid_;
  std::map<std::string, std::string, std::less<>> uids_;  // by NAMESPACE/NAME
  bool has_listed_ = false;
  bool knows_every_pod_ = false;             // the last list of this node's pods skipped none
  std::vector<subscription> subscriptions_;  // to the pod service
  retry_schedule retries_;
  replacement_backoff replacements_;
  io::work_queue syncs_;
  io::work_queue starts_;
  io::semaphore preparing_{8};
};

}  // namespace interlink::kubelet
