#pragma once

#include "daemon/frontends/kubelet/pods/bound_pod_fsm.hpp"

namespace interlink::kubelet {

/// The state machines of the pods that are bound to the node, as lists, watches and responses report them. No IO.
class pod_cache {
 public:
  /// Of all manifests. That is some 5,000 usual pods, and any others cost a call each.
  static constexpr std::size_t max_manifest_bytes = 8 << 20;
  /// Gives the whole object as JSON.
  using manifest_source = std::function<std::string()>;

  /// Null if there is no such pod. It is good until the next `erase`.
  bound_pod_fsm* find(const std::string& uid);
  [[nodiscard]] const bound_pod* object(const std::string& uid) const;
  [[nodiscard]] const bound_pod* object(std::string_view namespace_name, std::string_view name) const;
  [[nodiscard]] bool contains(const std::string& uid) const { return by_uid_.contains(uid); }
  [[nodiscard]] strings uids_where(const std::function<bool(const bound_pod_fsm&)>& matches) const;

  /// Adds the pod, or gives it a new version of its object. Nothing if that version is outdated.
  std::optional<pod_actions> update(bound_pod object, bool is_listed, const pod_context& context,
                                    const manifest_source& manifest = {});
  /// The present version as JSON, if that has been kept. It may hold secrets, so it is kept only until the pod's first
  /// start. That start's mark makes sure that the version lacks no daemon's write.
  std::optional<std::string> take_manifest(const std::string& uid);
  void erase(const std::string& uid);

  void begin_list(std::string_view node);
  /// The node's pods whose objects have gone, at the end of a whole list. `recorded` are those that have a record.
  [[nodiscard]] strings missing_from_list(std::string_view node, const strings& recorded) const;

 private:
  struct entry {
    bound_pod_fsm fsm;
    bool is_listed = true;  // false from the beginning of a list until that has named the pod
  };

  void keep_manifest(const bound_pod& pod, const manifest_source& manifest);

  std::unordered_map<std::string, entry> by_uid_;
  std::unordered_map<std::string, std::string> manifests_;  // by UID
  std::size_t manifest_bytes_ = 0;
  std::map<std::string, std::string, std::less<>> uids_;  // by NAMESPACE/NAME
};

}  // namespace interlink::kubelet
