#include "daemon/frontends/kubelet/pods/update_syncer.hpp"

#include "daemon/frontends/kubelet/pods/edits.hpp"
#include "daemon/jobs/state/progress.hpp"

namespace interlink::kubelet {
namespace {

constexpr int max_update_syncs = 16;
constexpr duration update_retry_period = 10s;
constexpr duration update_sending_timeout = 20s;

bool is_about_to_start(const journal::container_state& container) {
  return container.now == journal::phase::waiting && container.runs > 0 && !container.ended && !container.pulling;
}

std::set<k8s::object_name> objects_of_all_variables(const field& pod) {
  std::set<k8s::object_name> names;
  for (const auto& each : k8s::all_containers(pod)) names.merge(k8s::objects_of_variables(each));
  for (const auto& each : ephemeral_containers_of(pod)) names.merge(k8s::objects_of_variables(each));
  return names;
}

}  // namespace

update_syncer::update_syncer(const config::settings& config, k8s_client::endpoint& server, pods::service& pods,
                             pod_controller& bound, links::link_server& links)
    : config_(&config),
      server_(&server),
      pods_(&pods),
      bound_(&bound),
      links_(&links),
      api_(server, 4),
      syncs_(max_update_syncs, [this](std::string uid) { return sync(std::move(uid)); }) {}

void update_syncer::start() {
  const auto follow_link = [this](const std::string& uid) {
    by_uid_.erase(uid);
    follow(uid);
  };
  subscriptions_ = {bound_->on_sync.subscribe(std::bind_front(&update_syncer::follow, this)),
                    links_->on_link.subscribe(follow_link)};
  tasks_.supervise("retrying updates", [this] { return run_retries(); });
}

std::optional<update_syncer::last_sync> update_syncer::due_sync(const std::string& uid) const {
  const auto* const object = bound_->find(uid);
  const auto* const job = pods_->find(uid);
  if (object == nullptr || job == nullptr || job->is_deleted() || !job->pod().takes_updates()) return std::nullopt;
  const auto& pod = job->pod();
  if (jobs::has_result(pod)) return std::nullopt;

  const auto& state = pod.progress.state;
  last_sync due{.attempt = state.at.attempt, .fingerprint = object->fingerprint};
  bool is_due = object->fingerprint != pod.fingerprint();
  if (state.updates && !state.interrupted && links_->is_up(uid)) {
    const auto& updates = *state.updates;
    const auto followed = updates.fingerprint != 0 ? updates.fingerprint : pod.spec.fingerprint;
    const bool is_asking = updates.wanted > 0 && std::ranges::any_of(state.containers, is_about_to_start);
    is_due =
        is_due || is_asking || followed != object->fingerprint || updates.resize == journal::resize_outcome::blocked;
    due.answered = updates.wanted;
    due.had_link = true;
  }
  if (!is_due) return std::nullopt;
  return due;
}

void update_syncer::follow(const std::string& uid) {
  if (due_sync(uid)) syncs_.add(uid);
}

task<> update_syncer::run_retries() {
  for (;; co_await io::sleep_for(update_retry_period)) {
    for (const auto& [uid, last] : std::exchange(by_uid_, {})) follow(uid);
  }
}

task<> update_syncer::sync(std::string uid) {
  const auto due = due_sync(uid);
  if (!due || std::exchange(by_uid_[uid], *due) == *due) co_return;
  auto update = co_await read_update(uid, due->had_link);
  const bool is_worth_telling = !update && update.error().kind != fault::not_found && !server_->is_failing();
  if (is_worth_telling) bound_->record_event(uid, {true, "UpdateNotApplied", one_line(update.error().message, 1000)});
  if (!due->had_link) co_return;

  // A container that waits for the answer goes on with what its runner knows.
  if (!update) update = plan::pod_update{.attempt = due->attempt};
  if (update->attempt != due->attempt) co_return;
  update->answers = due->answered;
  const link::request request{.what = link::request_type::update};
  co_await links_->send_request(uid, request, stored::encode(*update), steady_now() + update_sending_timeout);
}

task<result<plan::pod_update>> update_syncer::read_update(std::string uid, bool for_runner) {
  const auto* const object = bound_->find(uid);
  const std::string namespace_name = object->namespace_name;
  auto pull_secrets = object->pull_secrets;
  auto pod = co_await api_.get(k8s_client::path_of(namespace_name, "pods", object->name));
  if (!pod) co_return std::unexpected(pod.error());
  mark_addresses(*pod);
  const field top(*pod, "pod");
  const auto current_record = [&]() -> const jobs::record& {
    const auto* const job = pods_->find(uid);
    if (job == nullptr || k8s::read_uid(top) != uid) throw validation_error("the pod has gone", fault::not_found);
    return job->pod();
  };
  const auto names = try_parse([&] {
    pods_->amend(uid, plan_amendment(top, current_record(), *config_));
    if (!has_edited_images(top, current_record())) pull_secrets.clear();
    return objects_of_all_variables(top);
  });
  if (!names) co_return std::unexpected(names.error());
  if (!for_runner) co_return plan::pod_update{};
  if (!bound_->known_services().has_listed()) co_return fail("the Services have not been read yet", fault::not_found);

  auto objects = co_await fetch_objects(&api_, namespace_name, *names);
  if (!objects) co_return std::unexpected(objects.error());
  const auto pull = co_await fetch_pull_logins(&api_, namespace_name, pull_secrets);
  if (!pull) co_return std::unexpected(pull.error());
  co_return try_parse([&] {
    auto inputs = inputs_without_objects(top, bound_->known_services(), *config_);
    inputs.objects = std::move(*objects);
    return plan_update(*pod, current_record(), inputs, pull->logins, *config_);
  });
}

}  // namespace interlink::kubelet
