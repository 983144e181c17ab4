#include "kubelet/pod_keeper.hpp"

#include "base/log.hpp"

namespace interlink::kubelet {
namespace {

constexpr int most_syncs_at_once = 16;
/// Those that wait for their jobs together share a call of condor_submit.
constexpr int most_starts_at_once = 128;
/// When the schedd goes away every queued pod's message changes, so these looks have a pace.
constexpr duration between_looks = 20ms;
constexpr duration between_rounds = 1s;

task<> remove_record(pods::service* pods, std::string uid, std::optional<int> grace_period) {
  log::info("pod ", uid, ": deleted, since its object has gone");
  const auto removed = co_await pods->remove(uid, grace_period);
  if (!removed) log::warning("pod ", uid, ": ", removed.error().message);
}

}  // namespace

pod_keeper::pod_keeper(const config::settings& site, apiserver::endpoint& server, pods::service& pods,
                       const reach::hub& links, registration& node)
    : site_(&site),
      server_(&server),
      pods_(&pods),
      links_(&links),
      node_(&node),
      statuses_(server, 8),
      supplies_(server, 4),
      recorder_(server, site.node.name),
      syncs_(most_syncs_at_once, [this](std::string uid) { return sync(std::move(uid)); }),
      starts_(most_starts_at_once, [this](std::string uid) { return start_pod(std::move(uid)); }) {}

void pod_keeper::start() {
  const auto on_change = [this](const std::string& uid) {
    if (by_uid_.contains(uid)) syncs_.add(uid);
  };
  const auto on_forget = [this](pods::pod_status last) {
    auto* const pod = kept(last.uid);
    if (pod == nullptr || !last.deleted) return;
    syncs_.add(last.uid);
    pod->last = std::make_unique<pods::pod_status>(std::move(last));
  };
  pods_->observe({site_->node.name, on_change, on_forget});

  apiserver::watcher listener;
  listener.on_list_begin = [this] {
    for (auto& [uid, pod] : by_uid_) pod.is_listed = false;
  };
  listener.on_list_end = [this] { finish_list(); };
  listener.on_object = [this](const field& object, bool is_listed) { take(object, is_listed); };
  listener.on_deletion = [this](const field& object) {
    const auto gone = read_bound_pod(object);
    drop(gone.uid, gone.deletion_grace);
  };
  os::spawn(apiserver::follow(server_, "/api/v1/pods", "spec.nodeName=" + site_->node.name, std::move(listener)));
  services_.start(*server_);
  os::spawn(keep_looking());
}

pod_keeper::kept_pod* pod_keeper::kept(const std::string& uid) {
  const auto found = by_uid_.find(uid);
  return found != by_uid_.end() ? &found->second : nullptr;
}

const bound_pod* pod_keeper::find(const std::string& uid) const {
  const auto found = by_uid_.find(uid);
  return found != by_uid_.end() ? &found->second.object : nullptr;
}

const bound_pod* pod_keeper::find(std::string_view space, std::string_view name) const {
  const auto found = uids_.find(cat(space, "/", name));
  return found != uids_.end() ? find(found->second) : nullptr;
}

void pod_keeper::record(const std::string& uid, const event& happened) {
  auto* const pod = kept(uid);
  if (pod != nullptr && pod->events.take_allowance(steady_now())) recorder_.record(pod->object, happened);
}

void pod_keeper::take(const field& object, bool is_listed) {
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
  uids_[cat(fresh.space, "/", fresh.name)] = uid;
  pod.object = std::move(fresh);
  if (has_new_deadline)
    record(uid, {true, "UpdateNotApplied", "activeDeadlineSeconds stays as it was, since a job cannot be changed"});
  syncs_.add(uid);
}

void pod_keeper::take_answer(const json::value& object) {
  const auto taken = reading([&] {
    const field top(object, "");
    // A pod that has gone in the meantime must not come back.
    if (by_uid_.contains(top["metadata"]["uid"].text())) take(top, false);
    return true;
  });
  if (!taken) log::warning("the API server's answer is no pod: ", taken.error().message);
}

void pod_keeper::drop(const std::string& uid, std::optional<int> grace_period) {
  if (const auto* pod = find(uid)) {
    const auto named = uids_.find(cat(pod->space, "/", pod->name));
    if (named != uids_.end() && named->second == uid) uids_.erase(named);
    by_uid_.erase(uid);
  }
  const auto* record = pods_->find(uid);
  if (record != nullptr && (!record->is_deleted() || grace_period)) os::spawn(remove_record(pods_, uid, grace_period));
}

void pod_keeper::finish_list() {
  strings gone;
  for (const auto& [uid, pod] : by_uid_) {
    if (!pod.is_listed) gone.push_back(uid);
  }
  for (const auto& uid : pods_->uids()) {
    const bool came_through_this_door = pods_->find(uid)->pod().spec.node == site_->node.name;
    if (came_through_this_door && !by_uid_.contains(uid)) gone.push_back(uid);
  }
  for (const auto& uid : gone) drop(uid, std::nullopt);
  has_listed_ = true;
}

task<> pod_keeper::keep_looking() {
  for (;; co_await os::sleep_for(between_rounds)) {
    strings due;
    const auto now = steady_now();
    for (const auto& [uid, pod] : by_uid_) {
      if (pod.needs_another_look && now >= pod.retry_at) due.push_back(uid);
    }
    for (const auto& uid : due) {
      syncs_.add(uid);
      co_await os::sleep_for(between_looks);
    }
  }
}

}  // namespace interlink::kubelet
