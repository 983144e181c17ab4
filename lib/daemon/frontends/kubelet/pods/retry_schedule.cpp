#include "daemon/frontends/kubelet/pods/retry_schedule.hpp"

namespace interlink::kubelet {

void retry_schedule::set(const std::string& space, const std::string& uid, instant due) {
  cancel(uid);
  by_uid_[uid] = {space, due};
  by_space_[space].emplace(due, uid);
}

void retry_schedule::cancel(const std::string& uid) {
  const auto removed = by_uid_.extract(uid);
  if (!removed) return;
  const auto& [space, due] = removed.mapped();
  auto& waiting = by_space_.at(space);
  waiting.erase({due, uid});
  if (waiting.empty()) by_space_.erase(space);
}

strings retry_schedule::take_due(instant now) {
  strings taken;
  for (const auto& [space, waiting] : by_space_) {
    const auto& [due, uid] = *waiting.begin();
    if (due <= now) taken.push_back(uid);
  }
  for (const auto& uid : taken) cancel(uid);
  return taken;
}

}  // namespace interlink::kubelet
