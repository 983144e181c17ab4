#include "daemon/frontends/kubelet/pods/pod_controller.hpp"

#include "common/util/log.hpp"
#include "daemon/volumes/folder_jobs.hpp"

namespace interlink::kubelet {
namespace {

constexpr int max_syncs_at_once = 16;
constexpr int max_admissions_at_once = 16;
/// Those that wait for their jobs together share a call of condor_submit.
constexpr int max_starts_at_once = 512;
constexpr duration round_poll_period = 5ms;
/// When the schedd goes away every queued pod's message changes, so resyncs have a pace.
constexpr duration resync_spacing = 20ms;
constexpr duration resync_period = 1s;
/// Retries have a pace of their own, which leaves most of the calls to new pods.
constexpr duration pod_retry_spacing = 20ms;
constexpr duration retry_idle_pause = 100ms;
/// Postponed syncs leave half of the workers to those that cannot wait.
constexpr std::size_t max_syncs_beside_postponed = max_syncs_at_once / 2;
constexpr duration postponed_sync_pause = 10ms;
constexpr duration postponed_sync_idle_pause = 250ms;

}  // namespace

pod_controller::pod_controller(const config::settings& config, k8s_client::endpoint& server, pods::service& pods,
                               const links::link_server& links, registration& node, network::pod_network* network)
    : config_(&config),
      server_(&server),
      pods_(&pods),
      links_(&links),
      node_(&node),
      network_(network),
      status_api_(server, 8),
      admission_api_(server, 8),
      admissions_(max_admissions_at_once),
      event_recorder_(server, config.node.name),
      tolerations_(
          server, config.kubernetes->outage_tolerance_seconds, [this] { return node_->await_lease(); },
          [this](const std::string& uid, const event& happened) { record_event(uid, happened); },
          [this](const std::string& namespace_name) { return turns_.is_in_a_burst(namespace_name); }),
      tokens_(config, server, pods,
              [this](const std::string& uid, const event& happened) { record_event(uid, happened); }),
      syncs_(
          max_syncs_at_once, [this](std::string uid) { return sync_pod(std::move(uid)); },
          [this](const std::string& uid) { dispatch(uid, pod_event::sync_aborted{}); }),
      // `start_pod` catches the first exception, so this is one from publishing it.
      starts_(
          max_starts_at_once, [this](std::string uid) { return start_pod(std::move(uid)); },
          [this](const std::string& uid) { dispatch(uid, pod_event::start_aborted{}); }) {}

void pod_controller::start() {
  const auto on_change = [this](const std::string& uid) {
    if (cache_.contains(uid)) syncs_.add(uid);
  };
  const auto on_forget = [this](const pods::pod_status& last) {
    auto* const pod = cache_.find(last.uid);
    // With no context, since the pod service must not be called back.
    if (pod != nullptr && last.deleted) apply(last.uid, pod->step(pod_event::record_forgotten{last}, {}));
  };
  const auto is_gone = [this](const std::string& uid) { return knows_every_pod_ && !cache_.contains(uid); };
  const auto has_pod = [this](const std::string& uid) { return cache_.contains(uid); };
  subscriptions_ = {pods_->on_change().subscribe(on_change), pods_->on_forget.subscribe(on_forget),
                    pods_->attach_node({.node = config_->node.name, .is_gone = is_gone, .has_pod = has_pod})};
  const auto warn_of_policy = [this](const std::string& uid, const std::string& message) {
    record_event(uid, {true, "NetworkPolicyNotEnforced", message});
  };
  if (network_ != nullptr) subscriptions_.push_back(network_->on_unenforced_policy.subscribe(warn_of_policy));

  watch_pods_of(config_->node.name);
  for (const auto& name : former_node_names()) {
    log::warning("this daemon was the node ", name, " before, and follows the pods that it has from then to their end");
    watch_pods_of(name);
  }
  services_.start(*server_);
  tolerations_.start();
  tasks_.supervise("looking at queued pods", [this] { return run_resync(); });
  tasks_.supervise("pruning the Lease's marks", [this] { return run_mark_pruning(); });
  tasks_.supervise("retrying pods", [this] { return run_retries(); });
  tasks_.supervise("starting pods", [this] { return run_starts(); });
  tasks_.supervise("writing postponed statuses", [this] { return run_postponed_syncs(); });
}

std::set<std::string> pod_controller::former_node_names() const {
  std::set<std::string> names;
  for (const auto& uid : pods_->uids()) names.insert(pods_->find(uid)->pod().spec.node);
  names.erase("");
  names.erase(config_->node.name);
  return names;
}

void pod_controller::watch_pods_of(const std::string& node) {
  const bool is_current_name = node == config_->node.name;
  k8s_client::watcher listener{.resource = "pods"};
  listener.on_list_begin = [this, node] { cache_.begin_list(node); };
  listener.on_list_end = [this, node, is_current_name](bool has_skipped) {
    if (!has_skipped) erase_unlisted(node);
    if (!is_current_name) return;
    has_listed_ = true;
    knows_every_pod_ = !has_skipped;
  };
  listener.on_object = [this, is_current_name](const field& object, bool is_listed) {
    // The other pods of a former name are for whoever has that name next.
    const auto uid = object["metadata"]["uid"].text();
    if (is_current_name || cache_.contains(uid) || pods_->knows(uid)) update_object(object, is_listed);
  };
  listener.on_deletion = [this](const field& object) {
    const auto gone = read_bound_pod(object);
    erase_object(gone.uid, gone.deletion_grace);
  };
  k8s_client::list_and_watch(tasks_, *server_, "spec.nodeName=" + node, std::move(listener));
}

void pod_controller::follow_settings() {
  for (const auto& uid : cache_.uids_where([](const bound_pod_fsm& /*pod*/) { return true; }))
    dispatch(uid, pod_event::config_reloaded{});
}

void pod_controller::record_event(const std::string& uid, const event& happened) {
  auto* const pod = cache_.find(uid);
  if (pod != nullptr && node_->holds_lease() && pod->take_event_allowance(steady_now()))
    event_recorder_.record(pod->object(), happened);
}

void pod_controller::update_object(const field& object, bool is_listed) {
  auto fresh = read_bound_pod(object);
  const auto uid = fresh.uid;
  const auto* const before = find(uid);
  const bool is_newly_unreadable =
      !fresh.unreadable.empty() && (before == nullptr || fresh.unreadable != before->unreadable);
  auto actions =
      cache_.update(std::move(fresh), is_listed, context_of(uid), [&object] { return to_text(object.value()); });
  if (!actions) return;

  const auto& pod = *find(uid);
  if (is_newly_unreadable) k8s_client::report_unreadable("pods", object, pod.unreadable);
  tolerations_.update(pod, object);
  apply(uid, std::move(*actions));
}

void pod_controller::update_from_response(const json::value& object) {
  const auto updated = try_parse([&] {
    const field top(object, "");
    // A pod that has gone in the meantime must not come back.
    if (cache_.contains(top["metadata"]["uid"].text())) update_object(top, false);
    return true;
  });
  if (!updated) log::warning("the API server's answer is no pod: ", updated.error().message);
}

void pod_controller::erase_object(const std::string& uid, std::optional<int> grace_period) {
  cache_.erase(uid);
  retries_.cancel(uid);
  tolerations_.forget(uid);
  tokens_.forget(uid);
  const auto* const record = pods_->find(uid);
  // A forced delete may shorten the grace period of an earlier one.
  if (record != nullptr && (!record->is_deleted() || grace_period))
    tasks_.spawn("the removal of pod " + uid, delete_orphaned_record(uid, grace_period));
}

void pod_controller::erase_unlisted(const std::string& node) {
  auto recorded = pods_->uids();
  std::erase_if(recorded, [&](const std::string& uid) { return pods_->find(uid)->pod().spec.node != node; });
  std::erase_if(recorded, volumes::is_folder_job);
  for (const auto& uid : cache_.missing_from_list(node, recorded)) erase_object(uid, std::nullopt);
}

task<> pod_controller::delete_orphaned_record(std::string uid, std::optional<int> grace_period) {
  co_await node_->await_lease();
  log::info("pod ", uid, ": deleted, since its object has gone");
  co_await delete_record(uid, grace_period);
}

task<> pod_controller::run_resync() {
  for (;; co_await io::sleep_for(resync_period)) {
    const auto due = cache_.uids_where(&bound_pod_fsm::needs_polling);
    for (const auto& uid : due) {
      syncs_.add(uid);
      co_await io::sleep_for(resync_spacing);
    }
  }
}

task<> pod_controller::run_mark_pruning() {
  for (;; co_await io::sleep_for(resync_period)) {
    if (node_->marks().empty() || !knows_every_pod_) continue;
    const auto is_unmarked = [](const bound_pod_fsm& pod) { return may_need_lease_mark(pod.object()); };
    node_->marks().retain(cache_.uids_where(is_unmarked), steady_now());
  }
}

task<> pod_controller::run_retries() {
  for (;;) {
    const auto due = retries_.take_due(steady_now());
    if (due.empty()) co_await io::sleep_for(retry_idle_pause);
    for (const auto& uid : due) {
      dispatch(uid, pod_event::retry_due{});
      co_await io::sleep_for(pod_retry_spacing);
    }
  }
}

/// The next pod is chosen only when it can be admitted, so a newcomer of another namespace waits for few others.
task<> pod_controller::run_starts() {
  for (;;) {
    while (!turns_.has_starts()) co_await start_queued_.wait_until();
    auto permit = co_await admissions_.acquire();
    const auto turn = turns_.take_start(steady_now());
    if (!turn) {
      co_await start_queued_.wait_until(steady_now() + round_poll_period);
      continue;
    }
    next_starts_[turn->uid] = {.turn = *turn, .admission_permit = std::move(permit)};
    starts_.add(turn->uid);
  }
}

task<> pod_controller::run_postponed_syncs() {
  for (;;) {
    shared_reads_.forget_old(steady_now());
    while (syncs_.size() < max_syncs_beside_postponed) {
      const auto due = turns_.take_postponed_sync(steady_now());
      if (!due) break;
      syncs_.add(due->uid);
    }
    co_await io::sleep_for(turns_.has_postponed_syncs() ? postponed_sync_pause : postponed_sync_idle_pause);
  }
}

}  // namespace interlink::kubelet
