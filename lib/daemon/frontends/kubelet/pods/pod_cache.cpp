#include "daemon/frontends/kubelet/pods/pod_cache.hpp"

namespace interlink::kubelet {

bound_pod_fsm* pod_cache::find(const std::string& uid) {
  const auto found = by_uid_.find(uid);
  return found != by_uid_.end() ? &found->second.fsm : nullptr;
}

const bound_pod* pod_cache::object(const std::string& uid) const {
  const auto found = by_uid_.find(uid);
  return found != by_uid_.end() ? &found->second.fsm.object() : nullptr;
}

const bound_pod* pod_cache::object(std::string_view namespace_name, std::string_view name) const {
  const auto found = uids_.find(cat(namespace_name, "/", name));
  return found != uids_.end() ? object(found->second) : nullptr;
}

strings pod_cache::uids_where(const std::function<bool(const bound_pod_fsm&)>& matches) const {
  strings uids;
  for (const auto& [uid, pod] : by_uid_) {
    if (matches(pod.fsm)) uids.push_back(uid);
  }
  return uids;
}

std::optional<pod_actions> pod_cache::update(bound_pod object, bool is_listed, const pod_context& context,
                                             const manifest_source& manifest) {
  auto& pod = by_uid_.try_emplace(object.uid, entry{bound_pod_fsm(context.known.has_record)}).first->second;
  if (is_listed) pod.is_listed = true;
  // The watch can be behind the responses to our own writes. A list counts in any case, since etcd may have been
  // restored.
  if (!is_listed && object.version < pod.fsm.object().version) return std::nullopt;
  uids_[cat(object.namespace_name, "/", object.name)] = object.uid;
  keep_manifest(object, manifest);
  return pod.fsm.step(pod_event::object_changed{std::move(object)}, context);
}

void pod_cache::keep_manifest(const bound_pod& pod, const manifest_source& manifest) {
  take_manifest(pod.uid);
  const bool awaits_first_start = pod.start_time == 0 && !pod.is_terminal && !pod.deletion_grace;
  if (!awaits_first_start || !manifest) return;
  auto text = manifest();
  if (manifest_bytes_ + text.size() > max_manifest_bytes) return;
  text.shrink_to_fit();
  manifest_bytes_ += text.size();
  manifests_[pod.uid] = std::move(text);
}

std::optional<std::string> pod_cache::take_manifest(const std::string& uid) {
  const auto taken = manifests_.extract(uid);
  if (!taken) return std::nullopt;
  manifest_bytes_ -= taken.mapped().size();
  return std::move(taken.mapped());
}

void pod_cache::erase(const std::string& uid) {
  const auto* const pod = object(uid);
  if (pod == nullptr) return;
  // A new pod may have the name already.
  const auto named = uids_.find(cat(pod->namespace_name, "/", pod->name));
  if (named != uids_.end() && named->second == uid) uids_.erase(named);
  take_manifest(uid);
  by_uid_.erase(uid);
}

void pod_cache::begin_list(std::string_view node) {
  for (auto& [uid, pod] : by_uid_) {
    if (pod.fsm.object().node == node) pod.is_listed = false;
  }
}

strings pod_cache::missing_from_list(std::string_view node, const strings& recorded) const {
  strings missing;
  for (const auto& [uid, pod] : by_uid_) {
    if (pod.fsm.object().node == node && !pod.is_listed) missing.push_back(uid);
  }
  for (const auto& uid : recorded) {
    if (!contains(uid)) missing.push_back(uid);
  }
  return missing;
}

}  // namespace interlink::kubelet
