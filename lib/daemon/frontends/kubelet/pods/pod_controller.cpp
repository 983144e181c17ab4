#include "daemon/frontends/kubelet/pods/pod_controller.hpp"

#include "common/util/log.hpp"

namespace interlink::kubelet {
namespace {

constexpr int max_syncs_at_once = 16;
/// Those that wait for their jobs together share a call of condor_submit.
constexpr int max_starts_at_once = 128;
/// When the schedd goes away every queued pod's message changes, so these looks have a pace.
constexpr duration between_looks = 20ms;
constexpr duration between_rounds = 1s;
/// Retries have a pace of their own, which leaves most of the calls to new pods.
constexpr duration between_retries = 20ms;
constexpr duration retry_idle_pause = 100ms;

task<> remove_record(pods::service* pods, registration* node, std::string uid, std::optional<int> grace_period) {
  co_await node->await_lease();
  log::info("pod ", uid, ": deleted, since its object has gone");
  const auto removed = co_await pods->remove(uid, grace_period);
  if (!removed) log::warning("pod ", uid, ": ", removed.error().message);
}

}  // namespace

pod_controller::pod_controller(const config::settings& config, k8s_client::endpoint& server, pods::service& pods,
                               const links::link_server& links, registration& node)
    : config_(&config),
      server_(&server),
      pods_(&pods),
      links_(&links),
      node_(&node),
      statuses_(server, 8),
      supplies_(server, 4),
      event_recorder_(server, config.node.name),
      tolerations_(server, node, config.kubernetes->outage_tolerance_seconds,
                   [this](const std::string& uid, const std::string& why) {
                     record(uid, {true, "TolerationsNotRaised",
                                  "Kubernetes will evict the pod if the daemon is away for five minutes: " + why});
                   }),
      syncs_(
          max_syncs_at_once, [this](std::string uid) { return sync(std::move(uid)); },
          [this](const std::string& uid) { retry_later(uid); }),
      starts_(
          max_starts_at_once, [this](std::string uid) { return start_pod(std::move(uid)); },
          [this](const std::string& uid) { end_start(uid); }) {}

void pod_controller::start() {
  const auto on_change = [this](const std::string& uid) {
    if (by_uid_.contains(uid)) syncs_.add(uid);
  };
  const auto on_forget = [this](pods::pod_status last) {
    auto* const pod = kept(last.uid);
    if (pod == nullptr || !last.deleted) return;
    syncs_.add(last.uid);
    pod->last = std::make_unique<pods::pod_status>(std::move(last));
  };
  const auto is_gone = [this](const std::string& uid) { return knows_every_pod_ && !by_uid_.contains(uid); };
  const auto has_pod = [this](const std::string& uid) { return by_uid_.contains(uid); };
  subscriptions_ = {pods_->on_change().subscribe(on_change), pods_->on_forget.subscribe(on_forget),
                    pods_->attach_node({.node = config_->node.name, .is_gone = is_gone, .has_pod = has_pod})};

  follow(config_->node.name);
  for (const auto& name : former_names()) {
    log::warning("this daemon was the node ", name, " before, and follows the pods that it has from then to their end");
    follow(name);
  }
  services_.start(*server_);
  tolerations_.start();
  io::supervise("looking at queued pods", [this] { return keep_looking(); });
  io::supervise("retrying pods", [this] { return run_retries(); });
}

std::set<std::string> pod_controller::former_names() const {
  std::set<std::string> names;
  for (const auto& uid : pods_->uids()) names.insert(pods_->find(uid)->pod().spec.node);
  names.erase("");
  names.erase(config_->node.name);
  return names;
}

void pod_controller::follow(const std::string& node) {
  const bool is_present_name = node == config_->node.name;
  k8s_client::watcher listener{.resource = "pods"};
  listener.on_list_begin = [this, node] {
    for (auto& [uid, pod] : by_uid_) {
      if (pod.object.node == node) pod.is_listed = false;
    }
  };
  listener.on_list_end = [this, node, is_present_name](bool has_skipped) {
    if (!has_skipped) drop_unlisted(node);
    if (!is_present_name) return;
    has_listed_ = true;
    knows_every_pod_ = !has_skipped;
  };
  listener.on_object = [this, is_present_name](const field& object, bool is_listed) {
    // The other pods of a former name are for whoever has that name next.
    const auto uid = object["metadata"]["uid"].text();
    if (is_present_name || by_uid_.contains(uid) || pods_->knows(uid)) take(object, is_listed);
  };
  listener.on_deletion = [this](const field& object) {
    const auto gone = read_bound_pod(object);
    drop(gone.uid, gone.deletion_grace);
  };
  k8s_client::follow(*server_, "spec.nodeName=" + node, std::move(listener));
}

void pod_controller::follow_settings() {
  for (auto& [uid, pod] : by_uid_) {
    const bool was_refused = std::exchange(pod.refusal_wait, {}) > duration::zero();
    if (was_refused) retries_.set(pod.object.namespace_name, uid, steady_now());
  }
}

pod_controller::kept_pod* pod_controller::kept(const std::string& uid) {
  const auto found = by_uid_.find(uid);
  return found != by_uid_.end() ? &found->second : nullptr;
}

const bound_pod* pod_controller::find(const std::string& uid) const {
  const auto found = by_uid_.find(uid);
  return found != by_uid_.end() ? &found->second.object : nullptr;
}

const bound_pod* pod_controller::find(std::string_view namespace_name, std::string_view name) const {
  const auto found = uids_.find(cat(namespace_name, "/", name));
  return found != uids_.end() ? find(found->second) : nullptr;
}

void pod_controller::record(const std::string& uid, const event& happened) {
  auto* const pod = kept(uid);
  if (pod != nullptr && node_->holds_lease() && pod->events.take_allowance(steady_now()))
    event_recorder_.record(pod->object, happened);
}

void pod_controller::take(const field& object, bool is_listed) {
  auto fresh = read_bound_pod(object);
  const auto uid = fresh.uid;
  const auto [place, is_new] = by_uid_.try_emplace(uid);
  auto& pod = place->second;
  if (is_listed) pod.is_listed = true;
  if (is_new) pod.was_running_before = pods_->find(uid) != nullptr;
  // The watch can be behind the answers to our own writes. A list counts in any case, since etcd may have been
  // restored.
  if (!is_listed && fresh.version < pod.object.version) return;

  const bool has_new_deadline = !is_new && fresh.deadline != pod.object.deadline && pods_->find(uid) != nullptr;
  uids_[cat(fresh.namespace_name, "/", fresh.name)] = uid;
  if (!fresh.unreadable.empty() && fresh.unreadable != pod.object.unreadable)
    k8s_client::report_unreadable("pods", object, fresh.unreadable);
  pod.object = std::move(fresh);
  tolerations_.note(pod.object, object);
  if (has_new_deadline)
    record(uid, {true, "UpdateNotApplied", "activeDeadlineSeconds stays as it was, since a job cannot be changed"});
  syncs_.add(uid);
}

void pod_controller::take_answer(const json::value& object) {
  const auto taken = try_parse([&] {
    const field top(object, "");
    // A pod that has gone in the meantime must not come back.
    if (by_uid_.contains(top["metadata"]["uid"].text())) take(top, false);
    return true;
  });
  if (!taken) log::warning("the API server's answer is no pod: ", taken.error().message);
}

void pod_controller::drop(const std::string& uid, std::optional<int> grace_period) {
  if (const auto* pod = find(uid)) {
    const auto named = uids_.find(cat(pod->namespace_name, "/", pod->name));
    if (named != uids_.end() && named->second == uid) uids_.erase(named);
    by_uid_.erase(uid);
    retries_.cancel(uid);
    tolerations_.forget(uid);
  }
  const auto* record = pods_->find(uid);
  if (record != nullptr && (!record->is_deleted() || grace_period))
    io::spawn_isolated("the removal of pod " + uid, remove_record(pods_, node_, uid, grace_period));
}

void pod_controller::drop_unlisted(const std::string& node) {
  strings gone;
  for (const auto& [uid, pod] : by_uid_) {
    if (pod.object.node == node && !pod.is_listed) gone.push_back(uid);
  }
  for (const auto& uid : pods_->uids()) {
    if (pods_->find(uid)->pod().spec.node == node && !by_uid_.contains(uid)) gone.push_back(uid);
  }
  for (const auto& uid : gone) drop(uid, std::nullopt);
}

task<> pod_controller::keep_looking() {
  for (;; co_await io::sleep_for(between_rounds)) {
    strings due;
    for (const auto& [uid, pod] : by_uid_) {
      if (pod.needs_another_look && !retries_.contains(uid)) due.push_back(uid);
    }
    for (const auto& uid : due) {
      syncs_.add(uid);
      co_await io::sleep_for(between_looks);
    }
  }
}

void pod_controller::retry_later(const std::string& uid) {
  auto* const pod = kept(uid);
  if (pod == nullptr || retries_.contains(uid)) return;
  retries_.set(pod->object.namespace_name, uid, steady_now() + pod->retries.next());
}

task<> pod_controller::run_retries() {
  for (;;) {
    const auto due = retries_.take_due(steady_now());
    if (due.empty()) co_await io::sleep_for(retry_idle_pause);
    for (const auto& uid : due) {
      syncs_.add(uid);
      co_await io::sleep_for(between_retries);
    }
  }
}

}  // namespace interlink::kubelet
