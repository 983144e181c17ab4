#include "daemon/frontends/kubelet/pods/retry_schedule.hpp"

namespace interlink::kubelet {

void retry_schedule::set(const std::string& namespace_name, const std::string& uid, instant due) {
  cancel(uid);
  by_uid_[uid] = {namespace_name, due};
  by_namespace_[namespace_name].emplace(due, uid);
}

void retry_schedule::cancel(const std::string& uid) {
  const auto removed = by_uid_.extract(uid);
  if (!removed) return;
  const auto& [namespace_name, due] = removed.mapped();
  auto& waiting = by_namespace_.at(namespace_name);
  waiting.erase({due, uid});
  if (waiting.empty()) by_namespace_.erase(namespace_name);
}

strings retry_schedule::take_due(instant now) {
  strings taken;
  for (const auto& [namespace_name, waiting] : by_namespace_) {
    const auto& [due, uid] = *waiting.begin();
    if (due <= now) taken.push_back(uid);
  }
  for (const auto& uid : taken) cancel(uid);
  return taken;
}

}  // namespace interlink::kubelet
