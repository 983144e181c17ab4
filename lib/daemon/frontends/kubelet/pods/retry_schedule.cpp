#include "daemon/frontends/kubelet/pods/retry_schedule.hpp"

namespace interlink::kubelet {

void retry_schedule::set(const std::string& namespace_name, const std::string& uid, instant due) {
  cancel(uid);
  by_uid_[uid] = {namespace_name, due};
  by_space_[namespace_name].emplace(due, uid);
}

void retry_schedule::cancel(const std::string& uid) {
  const auto removed = by_uid_.extract(uid);
  if (!removed) return;
  const auto& [namespace_name, due] = removed.mapped();
  auto& waiting = by_space_.at(namespace_name);
  waiting.erase({due, uid});
  if (waiting.empty()) by_space_.erase(namespace_name);
}

strings retry_schedule::take_due(instant now) {
  strings taken;
  for (const auto& [namespace_name, waiting] : by_space_) {
    const auto& [due, uid] = *waiting.begin();
    if (due <= now) taken.push_back(uid);
  }
  for (const auto& uid : taken) cancel(uid);
  return taken;
}

}  // namespace interlink::kubelet
