#include "daemon/frontends/kubelet/pods/login_syncer.hpp"

#include "daemon/frontends/kubelet/pods/dependencies.hpp"
#include "daemon/planner/planner.hpp"

namespace interlink::kubelet {
namespace {

/// A runner's shortest wait between two tries of a pull is twice this.
constexpr duration login_polling_period = 5s;
constexpr duration login_polling_spacing = 20ms;
constexpr duration login_sending_timeout = 10s;
constexpr int max_login_syncs = 4;

/// Goes by the images as they were planned. Today's settings might name another registry, whose login is not for them.
link::container_logins logins_of(const jobs::pod_spec& spec, const k8s::registry_logins& own,
                                 const config::settings& config) {
  link::container_logins logins;
  const auto add = [&](plan::image_source source) {
    plan::add_logins(source, config.runtime.logins);
    plan::add_logins(source, own);
    plan::put_logins(logins, source);
  };
  for (const auto& each : spec.containers) {
    if (!each.source.empty()) add({.owner = each.name, .image = each.source});
  }
  for (const auto& [owner, image] : spec.volume_images) add({.owner = owner, .image = image});
  return logins;
}

}  // namespace

login_syncer::login_syncer(const config::settings& config, k8s_client::endpoint& server, pods::service& pods,
                           pod_controller& bound, links::link_server& links)
    : config_(&config),
      pods_(&pods),
      bound_(&bound),
      links_(&links),
      api_(server, 2),
      syncs_(max_login_syncs, [this](std::string uid) { return sync(std::move(uid)); }) {}

void login_syncer::start() {
  tasks_.supervise("polling pull secrets", [this] { return poll(); });
}

void login_syncer::follow(const std::string& uid) {
  by_uid_[uid] = {.link = ++links_seen_};
  syncs_.add(uid);
}

bool login_syncer::may_pull_again(const std::string& uid) const {
  const auto* const object = bound_->find(uid);
  const auto* const record = pods_->find(uid);
  if (object == nullptr || record == nullptr) return false;
  const bool has_logins = !object->pull_secrets.empty() || !config_->runtime.logins.empty();
  const auto& containers = record->pod().progress.state.containers;
  return has_logins && std::ranges::contains(containers, journal::phase::waiting, &journal::container_state::now);
}

task<> login_syncer::poll() {
  for (;; co_await io::sleep_for(login_polling_period)) {
    std::erase_if(by_uid_, [this](const auto& entry) { return !links_->is_up(entry.first); });
    strings due;
    for (const auto& [uid, pod] : by_uid_) {
      if (!pod.sent || may_pull_again(uid)) due.push_back(uid);
    }
    for (const auto& uid : due) {
      syncs_.add(uid);
      co_await io::sleep_for(login_polling_spacing);
    }
  }
}

task<> login_syncer::sync(std::string uid) {
  const auto* const object = bound_->find(uid);
  // The Secrets of a pod that cannot be read are not known, which is not to say that it has none.
  if (object == nullptr || !object->unreadable.empty() || !by_uid_.contains(uid)) co_return;
  const auto before = by_uid_.at(uid);
  const auto own = co_await fetch_pull_logins(&api_, object->namespace_name, object->pull_secrets);
  const auto* const record = pods_->find(uid);
  if (!own || record == nullptr) co_return;

  auto logins = stored::encode(logins_of(record->pod().spec, own->logins, *config_));
  const auto hash = stable_hash(logins);
  if (before.sent == hash) co_return;
  const link::request request{.what = link::request_type::logins};
  // A runner that responds with an error would do so again, so any response counts.
  const auto response =
      co_await links_->send_request(uid, request, std::move(logins), steady_now() + login_sending_timeout);
  const auto after = by_uid_.find(uid);
  if (response && after != by_uid_.end() && after->second.link == before.link) after->second.sent = hash;
}

}  // namespace interlink::kubelet
