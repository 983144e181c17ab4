#pragma once

#include "common/util/callback_list.hpp"
#include "daemon/jobs/pods/dispatcher.hpp"
#include "daemon/jobs/pods/log_stream.hpp"
#include "daemon/jobs/pods/status.hpp"
#include "daemon/jobs/pods/unasked.hpp"

namespace interlink::pods {

inline constexpr std::size_t max_waiting_creates = 2048;
inline constexpr std::string_view leaving_message = "the daemon takes no pods, since `leave` has been run";

/// How many pods there are of each kind.
struct pod_counts {
  std::map<std::string_view, std::size_t> by_state;
  std::size_t in_doubt = 0;
  std::size_t unasked = 0;
};

/// Why no machine takes a job with these needs and submit lines; empty if that is not known.
using wait_explainer = std::function<std::string(const plan::resources& needs, const shared_text& submit_lines)>;

/// What the daemon's node knows about the pods that are bound to it. Its functions must not call the service back.
struct bound_pods {
  std::string node;
  /// Whether the cluster certainly has no such pod. It is asked about pods that were recovered from the queue.
  std::function<bool(const std::string& uid)> is_gone;
  /// Whether such a pod is bound to the node, with a record or without.
  std::function<bool(const std::string& uid)> has_pod;
};

/// The daemon's pods: each accepted pod gets exactly one job, and each deleted pod ends with none.
class service {
 public:
  service(const config::settings& config, store::data_directory& disk, connector connect,
          wait_explainer explain_wait = {});
  service(const service&) = delete;
  service& operator=(const service&) = delete;
  /// Ends its tasks. A coroutine must await `cancel_and_join` first.
  ~service();

  /// Loads the data directory, and starts to follow the jobs.
  result<> start();
  /// Whether these settings may come into force. If so they must, and `follow_settings` is to be called then.
  result<> approve(const config::settings& config) { return dispatcher_.schedds().approve(config); }
  void follow_settings() { dispatcher_.schedds().follow_settings(); }
  /// Lets waiting creates answer, and a submit that is under way finish. Jobs are left running.
  task<> stop();
  /// Ends its tasks at once. Nothing is submitted, saved or read after that.
  task<> cancel_and_join() { return tasks_.cancel_and_join(); }

  /// For a daemon that is a node, which must say `unread` in the turn of the loop in which it calls `start`.
  void set_lease_holder(lease_holder found) { dispatcher_.set_lease_holder(found); }
  [[nodiscard]] bool stands_by() const { return dispatcher_.stands_by(); }
  /// Whether `leave` has been run. If so, all pods are deleted and none is accepted, until a restart.
  [[nodiscard]] bool is_leaving() const { return is_leaving_; }
  /// Whether each access point's queue has been read once. Until then, a pod without a record may still have a job.
  [[nodiscard]] bool has_listed_jobs() const;

  /// Returns the job's id once the pod is on the disk and submitted. If the schedd keeps it waiting, or the pod has
  /// been deleted already, the id is empty.
  task<result<std::string>> create(jobs::pod_spec spec, plan::pod_plan plan);
  [[nodiscard]] bool knows(std::string_view uid);
  /// Like `create`, for a pod that the service `knows`.
  task<result<std::string>> await_job(std::string uid, instant deadline = steady_now() + request_timeout);
  /// The pod's spec has been edited.
  void amend(std::string_view uid, jobs::amendment to) {
    dispatcher_.dispatch(uid, jobs::event::amended{std::move(to)});
  }
  /// See `jobs::event::deferred`.
  void defer(std::string_view uid, timestamp until) { dispatcher_.dispatch(uid, jobs::event::deferred{until}); }
  /// Returns once the deletion is on the disk.
  task<result<>> remove(std::string uid, std::optional<int> grace_period);

  // These five are for plans with `pending_tokens`, and in plans.cpp.
  /// Whether the job of a new pod of that namespace would take a copy of its plan along at the submit.
  [[nodiscard]] bool would_spool(std::string_view pod_namespace) const;
  /// Whether the pod's job may yet start, and its plan may have `pending_tokens`.
  [[nodiscard]] bool lacks_tokens(std::string_view uid);
  task<result<plan::pod_plan>> read_plan(std::string uid);
  task<result<>> replace_plan(std::string uid, std::string plan) {
    return disk_->replace_plan(std::move(uid), std::move(plan));
  }
  void record_whole_plan(std::string_view uid);

  /// The pod as `render` gives it, kept until the pod changes, and valid until the next call. Null if the pod is
  /// unknown or deleted, or its containers are not known. This counts as interLink asking about the pod.
  /// It is also null for a pod of the node, and the first time for one whose virtual node is not known.
  const std::string* rendered_status(std::string_view uid, const std::function<std::string(pod_status)>& render);
  /// `containers` stand in for those that are not known.
  std::optional<pod_status> status(std::string_view uid,
                                   const std::vector<jobs::container_spec>& containers = {{.name = "job"}});
  /// Returns when the records' changes so far have been written, or the disk has taken too long.
  task<> await_saves() { return pods_.await_saves(); }
  task<> await_journal_reads() { return dispatcher_.journals().await_reads(); }
  /// Why there is no status for a pod that was once created.
  [[nodiscard]] std::string why_unknown(std::string_view uid) const;
  strings uids();
  /// `visit` must not call the service back.
  void for_each(const std::function<void(const entry&)>& visit) { pods_.for_each(visit); }
  /// Null if there is no such pod. It is good until the next `co_await`.
  const jobs::job_fsm* find(std::string_view uid) { return dispatcher_.find(uid); }
  /// Whether there was such a pod here, which has been deleted or whose record was damaged.
  [[nodiscard]] bool has_dropped(std::string_view uid) const {
    return pods_.was_deleted(uid) || disk_->is_damaged(uid);
  }

  /// Subscribers of these two must not call the service back. The second comes just before a pod is forgotten.
  callback_list<const std::string& /*uid*/>& on_change() { return pods_.on_change; }
  callback_list<const pod_status& /*last*/> on_forget;
  /// For as long as the subscription lasts, the node's pods are none of interLink's. A daemon is one node at most.
  [[nodiscard]] subscription attach_node(bound_pods node);
  /// Whether the pod is one that the daemon has as a node, and so none of interLink's business.
  [[nodiscard]] bool is_a_nodes_pod(const std::string& uid);
  /// Whether any of interLink's pods has a job, or waits for one.
  [[nodiscard]] bool has_jobs_of_interlink();
  pod_counts count_pods();
  task<result<std::shared_ptr<log_stream>>> logs(log_request request) {
    return log_stream::open(disk_, &pods_, &dispatcher_.journals(), std::move(request));
  }

  void record_ping() { calls_.record_ping(steady_now()); }
  /// A request of interLink's has named the pod's node.
  void record_virtual_node(std::string_view uid, const std::string& node);
  /// Somebody other than interLink still cares about the pod.
  void record_interest(std::string_view uid);
  /// For how long nobody has asked about the pod, if that is long enough to suggest that its delete was lost.
  std::optional<duration> unasked_for(std::string_view uid);

  /// Reachable while any is.
  [[nodiscard]] schedd::contact schedd() const { return dispatcher_.schedds().contact(); }
  [[nodiscard]] std::vector<access_point_report> access_point_reports() const {
    return dispatcher_.schedds().reports();
  }
  [[nodiscard]] bool owns(std::string_view global_job_id) const;
  /// Whether the daemon's jobs go to that schedd as that user.
  [[nodiscard]] bool submits_as(std::string_view schedd, std::string_view user) const;
  [[nodiscard]] const std::string& disk_error() const { return disk_->error_message(); }

  /// Called for each new pod before it is stored. A subscriber may add to the plan.
  callback_list<const jobs::pod_spec&, plan::pod_plan&> on_new_plan;
  /// Called for each delete that gives a grace period.
  callback_list<const std::string& /*uid*/, int /*seconds*/> on_grace_period;
  task<> follow_link(std::string uid, std::shared_ptr<link::multiplexer> up) {
    return dispatcher_.journals().follow_link(std::move(uid), std::move(up));
  }

 private:
  /// For a create or a delete, with time to spare for the answer to arrive within ten seconds.
  static constexpr duration request_timeout = 9s;

  task<result<std::string>> store_and_submit(jobs::pod_spec spec, std::string plan);
  [[nodiscard]] status_context context(const entry& self) const;
  [[nodiscard]] bool cannot_get_a_job_soon(const entry& self, timestamp requested_at) const;
  [[nodiscard]] bool is_followed_by_the_node(const entry& self) const;
  [[nodiscard]] bool is_a_nodes_pod(const entry& self) const;

  // In lost_deletes.cpp.
  result<> load_virtual_nodes();
  /// Whether interLink would be asking about the pod, if Kubernetes had it.
  [[nodiscard]] bool expects_polls(const entry& self) const;
  [[nodiscard]] std::optional<duration> unasked_for(const entry& self) const;
  /// Why the pod must have been deleted; empty unless that is certain.
  [[nodiscard]] std::string evidence_of_lost_delete(const entry& self) const;
  task<> sweep_lost_deletes();

  // In leaving.cpp.
  void begin_leaving();
  task<> follow_leave_requests();

  const config::settings* config_;
  store::data_directory* disk_;
  /// The parts below call one another, so their tasks share this group and end together. It is declared before them,
  /// since a part may still try to start a task while another is being destroyed.
  io::task_group tasks_;
  table pods_{*disk_, tasks_};
  dispatcher dispatcher_;
  wait_explainer explain_wait_;
  subscription erasures_;
  std::weak_ptr<bound_pods> node_;  // empty unless the daemon is a node
  interlink_calls calls_;
  std::string last_rendered_;
  std::size_t waiting_creates_ = 0;
  bool stopped_ = false;
  bool is_leaving_ = false;
};

}  // namespace interlink::pods
