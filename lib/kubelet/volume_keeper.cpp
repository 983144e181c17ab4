#include "kubelet/volume_keeper.hpp"

#include "kube/resolve.hpp"
#include "kubelet/supplies.hpp"
#include "plan/volumes.hpp"

namespace interlink::kubelet {
namespace {

constexpr duration polling_period = 10s;
constexpr duration between_polls = 50ms;
constexpr duration volume_sending_limit = 60s;
/// A pod that ends sooner than this after it was planned costs no call.
constexpr timestamp plan_is_fresh_for = 10 * one_second;
constexpr timestamp refresh_retry = 10 * one_second;
constexpr int most_refreshes_at_once = 4;

/// 0 for one that does not exist.
std::uint64_t hash_of(const std::map<kube::object_name, string_map>& objects, const kube::object_name& name) {
  const auto found = objects.find(name);
  return found != objects.end() ? stable_hash(stored::encode(found->second)) : 0;
}

std::vector<field> projections_of(const field& pod) {
  auto volumes = kube::mounted_volumes(pod);
  std::erase_if(volumes, [](const field& each) { return !plan::is_projection(each); });
  return volumes;
}

result<std::string> files_as_text(const field& pod, const field& volume, const kube::pod_inputs& inputs) {
  return reading([&] {
    const auto request = kube::resolve_volume(pod, volume, inputs);
    return stored::encode(plan::project_files(field(request, ""), volume));
  });
}

void blank_tokens(const field& volume, kube::pod_inputs& inputs) {
  for (const auto& part : volume["projected"]["sources"].items())
    inputs.tokens[{volume["name"].text(), part["serviceAccountToken"]["path"].text()}] = "";
}

}  // namespace

volume_keeper::volume_keeper(const config::settings& site, apiserver::endpoint& server, pods::service& pods,
                             pod_keeper& bound, reach::hub& links)
    : site_(&site),
      pods_(&pods),
      bound_(&bound),
      links_(&links),
      api_(server, 2),
      refreshes_(most_refreshes_at_once, [this](std::string uid) { return refresh(std::move(uid)); }) {}

void volume_keeper::start() {
  links_->on_link = [this](const std::string& uid) { follow(uid); };
  os::spawn(keep_looking());
  os::spawn(poll_objects());
}

/// The runner may be that of a new attempt, which has only what the plan had.
void volume_keeper::follow(const std::string& uid) {
  const auto& spec = pods_->find(uid)->pod().spec;
  if (spec.node != site_->node.name || !site_->runtime.export_pod_data) return;
  by_uid_[uid] = {.due = spec.created + plan_is_fresh_for};
  if (by_uid_[uid].due <= wall_now()) refreshes_.add(uid);
}

task<> volume_keeper::keep_looking() {
  for (;; co_await os::sleep_for(1s)) {
    std::erase_if(by_uid_, [this](const auto& entry) { return !links_->is_up(entry.first); });
    const auto now = wall_now();
    for (const auto& [uid, pod] : by_uid_) {
      const auto* const object = bound_->find(uid);
      const bool has_new_metadata =
          object != nullptr && !pod.volumes.empty() && object->metadata_hash != pod.metadata_hash;
      if (now >= pod.due || has_new_metadata) refreshes_.add(uid);
    }
  }
}

task<> volume_keeper::poll_objects() {
  for (;; co_await os::sleep_for(polling_period)) {
    std::map<object_place, strings> users;
    for (const auto& [uid, pod] : by_uid_) {
      const auto* const object = bound_->find(uid);
      if (object == nullptr) continue;
      for (const auto& [name, hash] : pod.objects) users[{object->space, name}].push_back(uid);
    }
    for (const auto& [place, uids] : users) {
      const std::set names{place.second};
      const auto present = co_await fetch_objects(&api_, place.first, names);
      const auto hash = present ? hash_of(*present, place.second) : 0;
      for (const auto& uid : present ? std::span(uids) : std::span<const std::string>()) {
        const auto pod = by_uid_.find(uid);
        if (pod != by_uid_.end() && pod->second.objects[place.second] != hash) refreshes_.add(uid);
      }
      co_await os::sleep_for(between_polls);
    }
  }
}

task<> volume_keeper::refresh(std::string uid) {
  const auto* const object = bound_->find(uid);
  const auto found = by_uid_.find(uid);
  if (object == nullptr || found == by_uid_.end()) co_return;
  // This marks the entry, since a new link replaces it and needs a turn of its own.
  const auto retry_at = found->second.due = wall_now() + refresh_retry;
  found->second.metadata_hash = object->metadata_hash;
  auto before = found->second;

  auto pod = co_await api_.get(apiserver::path_of(object->space, "pods", object->name));
  if (!pod || reading([&] { return kube::read_uid(field(*pod, "")); }) != uid) co_return;
  auto after = co_await refresh_volumes(uid, std::move(*pod), std::move(before));
  const auto entry = by_uid_.find(uid);
  if (after && entry != by_uid_.end() && entry->second.due == retry_at) entry->second = std::move(*after);
}

task<result<volume_keeper::followed_pod>> volume_keeper::refresh_volumes(std::string uid, json::value pod,
                                                                         followed_pod before) {
  const field top(pod, "pod");
  kube::pod_inputs inputs{.holder = "its namespace has"};
  std::set<kube::object_name> names;
  const auto volumes = reading([&] {
    inputs.default_limits = default_limits(*site_, top);
    auto all = projections_of(top);
    for (const auto& each : all) {
      names.merge(kube::objects_of_volume(each));
      blank_tokens(each, inputs);
    }
    return all;
  });
  if (!volumes) co_return std::unexpected(volumes.error());
  auto objects = co_await fetch_objects(&api_, top["metadata"]["namespace"].text(), names);
  if (!objects) co_return std::unexpected(objects.error());
  inputs.objects = std::move(*objects);

  followed_pod after{.due = INT64_MAX, .metadata_hash = before.metadata_hash};
  for (const auto& name : names) after.objects[name] = hash_of(inputs.objects, name);
  for (const auto& volume : *volumes) {
    const auto name = volume["name"].text();
    const auto sent = co_await refresh_volume(uid, top, volume, &inputs, before.volumes[name]);
    const bool may_pass = !sent && sent.error().kind == fault::unavailable;
    if (!sent && links_->is_up(uid))
      bound_->record(uid,
                     {true, "FailedMount", cat("volume ", quote(name), " keeps its files: ", sent.error().message)});
    after.volumes[name] = sent.value_or(sent_volume{});
    after.due = std::min(after.due, may_pass ? wall_now() + refresh_retry : after.volumes[name].renew_at);
  }
  co_return after;
}

task<result<volume_keeper::sent_volume>> volume_keeper::refresh_volume(std::string uid, field pod, field volume,
                                                                       kube::pod_inputs* inputs, sent_volume before) {
  auto files = files_as_text(pod, volume, *inputs);
  if (!files) co_return std::unexpected(files.error());
  const auto hash = stable_hash(*files);
  if (hash == before.hash && wall_now() < before.renew_at) co_return before;

  const std::vector volumes{volume};
  const auto tokens = co_await request_tokens(&api_, pod, volumes);
  if (!tokens) co_return std::unexpected(tokens.error());
  for (const auto& [place, token] : tokens->by_place) inputs->tokens[place] = token;
  if (!tokens->by_place.empty()) files = files_as_text(pod, volume, *inputs);
  if (!files) co_return std::unexpected(files.error());

  const link::request asked{.what = link::purpose::volume, .name = volume["name"].text()};
  const auto told = co_await links_->ask(uid, asked, std::move(*files), steady_now() + volume_sending_limit);
  if (!told) co_return fail("the pod's runner does not answer", fault::unavailable);
  if (!told->problem.empty()) co_return fail(told->problem, fault::unavailable);
  co_return sent_volume{hash, tokens->renew_at};
}

}  // namespace interlink::kubelet
