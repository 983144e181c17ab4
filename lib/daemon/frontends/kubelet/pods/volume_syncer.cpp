#include "daemon/frontends/kubelet/pods/volume_syncer.hpp"

#include "common/util/log.hpp"
#include "daemon/frontends/kubelet/pods/admission.hpp"
#include "daemon/frontends/kubelet/pods/dependencies.hpp"
#include "daemon/frontends/kubelet/pods/tokens.hpp"
#include "daemon/planner/resolve.hpp"
#include "daemon/planner/volumes.hpp"

namespace interlink::kubelet {
namespace {

constexpr duration polling_period = 10s;
constexpr duration between_polls = 50ms;
/// A pod that ends sooner than this after it was planned costs no call.
constexpr timestamp plan_is_fresh_for = 10 * one_second;
constexpr timestamp refresh_retry = 10 * one_second;
/// For a volume that is past a bound. No poll will tell when that ends, and each try is costly.
constexpr timestamp refused_refresh_retry = 60 * one_second;
constexpr int max_refreshes_at_once = 4;

/// 0 for one that does not exist.
std::uint64_t hash_of(const std::map<k8s::object_name, string_map>& objects, const k8s::object_name& name) {
  const auto found = objects.find(name);
  return found != objects.end() ? stable_hash(stored::encode(found->second)) : 0;
}

std::vector<field> projections_of(const field& pod) {
  auto volumes = k8s::mounted_volumes(pod);
  std::erase_if(volumes, [](const field& each) { return !plan::is_projection(each); });
  return volumes;
}

result<std::string> files_as_text(const field& pod, const field& volume, const k8s::pod_inputs& inputs) {
  return try_parse([&] {
    const auto request = k8s::resolve_volume(pod, volume, inputs);
    return stored::encode(plan::project_files(field(request, ""), volume));
  });
}

timestamp retry_time_after(const error& cause) {
  // The poll notices when a missing object or key has come.
  if (cause.kind == fault::not_found) return INT64_MAX;
  return wall_now() + (cause.kind == fault::unavailable ? refresh_retry : refused_refresh_retry);
}

void blank_tokens(const field& volume, k8s::pod_inputs& inputs) {
  for (const auto& part : volume["projected"]["sources"].items())
    inputs.tokens[{volume["name"].text(), part["serviceAccountToken"]["path"].text()}] = "";
}

}  // namespace

volume_syncer::volume_syncer(const config::settings& config, k8s_client::endpoint& server, volume_targets& targets)
    : config_(&config),
      server_(&server),
      targets_(&targets),
      api_(server, 2),
      refreshes_(max_refreshes_at_once, [this](std::string uid) { return refresh(std::move(uid)); }) {}

void volume_syncer::start() {
  tasks_.supervise("looking for volumes that are due", [this] { return run_resync(); });
  tasks_.supervise("polling ConfigMaps and Secrets", [this] { return poll_objects(); });
}

/// The runner may be that of a new attempt, which has only what the plan had.
void volume_syncer::follow(const std::string& uid, timestamp planned_at) {
  if (!config_->runtime.export_pod_data) return targets_->on_first_refresh(uid);
  const auto due = planned_at + plan_is_fresh_for;
  const bool is_stale = due <= wall_now();
  by_uid_[uid] = {.link = ++links_seen_, .awaits_first_refresh = is_stale, .due = due};
  if (is_stale) return refreshes_.add(uid);
  targets_->on_first_refresh(uid);
}

task<> volume_syncer::run_resync() {
  for (;; co_await io::sleep_for(1s)) {
    std::erase_if(by_uid_, [this](const auto& entry) { return !targets_->has_link(entry.first); });
    const auto now = wall_now();
    for (const auto& [uid, pod] : by_uid_) {
      const auto* const object = targets_->find(uid);
      const bool has_new_metadata =
          object != nullptr && !pod.volumes.empty() && object->metadata_hash != pod.metadata_hash;
      if (now >= pod.due || has_new_metadata) refreshes_.add(uid);
    }
  }
}

task<> volume_syncer::poll_objects() {
  for (;; co_await io::sleep_for(polling_period)) {
    std::map<namespaced_object, strings> users;
    for (const auto& [uid, pod] : by_uid_) {
      const auto* const object = targets_->find(uid);
      if (object == nullptr) continue;
      for (const auto& [name, hash] : pod.objects) users[{object->namespace_name, name}].push_back(uid);
    }
    for (const auto& [place, uids] : users) {
      const std::set names{place.second};
      const auto fetched = co_await fetch_objects(&api_, place.first, names);
      const auto hash = fetched ? hash_of(*fetched, place.second) : 0;
      for (const auto& uid : uids) {
        const auto pod = by_uid_.find(uid);
        if (pod == by_uid_.end() || !pod->second.objects.contains(place.second)) continue;
        const bool has_changed = fetched && pod->second.objects.at(place.second) != hash;
        // The refresh will fail as well, and give the pod an event.
        const bool cannot_be_read = !fetched && !server_->is_failing();
        if (has_changed || cannot_be_read) refreshes_.add(uid);
      }
      co_await io::sleep_for(between_polls);
    }
  }
}

task<> volume_syncer::refresh(std::string uid) {
  const auto* const object = targets_->find(uid);
  const auto found = by_uid_.find(uid);
  if (object == nullptr || found == by_uid_.end()) co_return;
  // This holds while the refresh lasts, and if an exception ends it.
  found->second.due = wall_now() + refresh_retry;
  found->second.metadata_hash = object->metadata_hash;
  pod_refresh attempt{.uid = uid,
                      .before = found->second,
                      .after = {.link = found->second.link, .due = INT64_MAX, .metadata_hash = object->metadata_hash}};

  const auto done =
      co_await refresh_volumes(&attempt, k8s_client::path_of(object->namespace_name, "pods", object->name));
  if (!done) {
    attempt.after.volumes = attempt.before.volumes;
    attempt.after.due = wall_now() + refresh_retry;
    const bool is_gone = done.error().kind == fault::not_found;
    if (!is_gone) report(attempt, "the volumes keep their files: " + done.error().message);
  }
  const auto entry = by_uid_.find(uid);
  if (entry == by_uid_.end() || entry->second.link != attempt.before.link) co_return;
  entry->second = std::move(attempt.after);
  if (attempt.before.awaits_first_refresh) targets_->on_first_refresh(uid);
}

void volume_syncer::report(pod_refresh& attempt, const std::string& error_message) {
  // An outage is in the log and the metrics, and no event could be written.
  if (!targets_->has_link(attempt.uid) || server_->is_failing()) return;
  const auto hash = stable_hash(error_message);
  attempt.after.errors.insert(hash);
  if (attempt.before.errors.contains(hash)) return;
  log::warning("pod ", attempt.uid, ": ", error_message);
  targets_->record_event(attempt.uid, {true, "FailedMount", error_message});
}

/// Fails only if the pod itself cannot be read. Each volume succeeds or fails alone.
task<result<>> volume_syncer::refresh_volumes(pod_refresh* attempt, std::string path) {
  const auto pod = co_await api_.get(std::move(path));
  if (!pod) co_return std::unexpected(pod.error());
  const field top(*pod, "pod");
  const auto volumes = try_parse([&] {
    if (k8s::read_uid(top) != attempt->uid) throw validation_error("the pod has been replaced", fault::not_found);
    return projections_of(top);
  });
  if (!volumes) co_return std::unexpected(volumes.error());

  for (const auto& volume : *volumes) {
    const auto name = volume["name"].text();
    const auto sent = co_await refresh_volume(attempt, top, volume);
    attempt->after.volumes[name] = sent.value_or(sent_volume{});
    if (!sent) report(*attempt, cat("volume ", quote(name), " keeps its files: ", sent.error().message));
    attempt->after.due = std::min(attempt->after.due, sent ? sent->renew_at : retry_time_after(sent.error()));
  }
  co_return result<>();
}

task<result<volume_syncer::sent_volume>> volume_syncer::refresh_volume(pod_refresh* attempt, field pod, field volume) {
  k8s::pod_inputs inputs{.holder = "its namespace has"};
  const auto names = try_parse([&] {
    inputs.default_limits = default_limits(*config_, pod);
    blank_tokens(volume, inputs);
    return k8s::objects_of_volume(volume);
  });
  if (!names) co_return std::unexpected(names.error());
  auto objects = co_await fetch_objects(&api_, pod["metadata"]["namespace"].text(), *names);
  if (!objects) co_return std::unexpected(objects.error());
  inputs.objects = std::move(*objects);
  // If an object changes between two volumes, its first hash has the next poll bring another refresh.
  for (const auto& name : *names) attempt->after.objects.emplace(name, hash_of(inputs.objects, name));

  auto files = files_as_text(pod, volume, inputs);
  if (!files) co_return std::unexpected(files.error());
  const auto hash = stable_hash(*files);
  const auto before = attempt->before.volumes[volume["name"].text()];
  if (hash == before.hash && wall_now() < before.renew_at) co_return before;

  const std::vector volumes{volume};
  const auto tokens = co_await request_tokens(&api_, pod, volumes);
  if (!tokens) co_return std::unexpected(tokens.error());
  for (const auto& [place, token] : tokens->by_place) inputs.tokens[place] = token;
  if (!tokens->by_place.empty()) files = files_as_text(pod, volume, inputs);
  if (!files) co_return std::unexpected(files.error());

  const auto sent = co_await targets_->send_volume(attempt->uid, volume["name"].text(), std::move(*files));
  if (!sent) co_return std::unexpected(sent.error());
  co_return sent_volume{hash, tokens->renew_at};
}

}  // namespace interlink::kubelet
