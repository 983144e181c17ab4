#include "daemon/jobs/pods/table.hpp"

#include "common/util/log.hpp"
#include "daemon/jobs/state/progress.hpp"

namespace interlink::pods {
namespace {

constexpr std::size_t max_deletions = 4096;
constexpr timestamp deletion_memory = 3600 * one_second;

}  // namespace

result<> table::load() {
  const auto deletions = disk_->load_deletions();
  if (!deletions) return std::unexpected(deletions.error());
  for (const auto& [uid, time] : *deletions) remember_deletion(uid, time);
  return disk_->load([this](jobs::record pod) {
    const bool deleted = was_deleted(pod.spec.uid);
    auto& self = insert(jobs::job_fsm::loaded(std::move(pod), deleted));
    self.has_reported_result = jobs::has_result(self.pod());
  });
}

entry* table::find(std::string_view uid) {
  const auto found = entries_.find(uid);
  return found != entries_.end() ? found->second.get() : nullptr;
}

entry& table::insert(jobs::job_fsm pod) {
  auto self = std::make_unique<entry>(std::move(pod));
  self->virtual_node = self->pod().spec.virtual_node;
  const std::string_view uid = self->pod().spec.uid;
  return *entries_.emplace(uid, std::move(self)).first->second;
}

void table::erase(const std::string& uid, const error& why) {
  const auto gone = entries_.extract(uid);
  if (!gone) return;
  io::isolate_call(uid, [&] { on_erase.notify(*gone.mapped()); });
  disk_->erase(gone.mapped()->pod().spec);
  unsaved_.erase(uid);
  if (const auto waiters = waiting_.extract(uid)) {
    waiters.mapped()->erased = why;
    waiters.mapped()->event.notify_all();
  }
}

void table::for_each(const std::function<void(entry&)>& visit) {
  for (const auto& [uid, self] : entries_) visit(*self);
}

void table::save(const std::string& uid, bool durably) {
  unsaved_[uid] |= durably;
  if (!std::exchange(saving_, true)) tasks_->supervise("saving records", [this] { return save_changes(); });
}

void table::touch(std::string_view uid) {
  if (auto* self = find(uid)) ++self->touches;
  if (const auto found = waiting_.find(uid); found != waiting_.end()) found->second->event.notify_all();
}

void table::wake_all() {
  for (const auto& [uid, waiters] : waiting_) waiters->event.notify_all();
}

task<std::optional<error>> table::wait_for_change(std::string uid, instant deadline) {
  const auto waiters = waiting_.try_emplace(uid, std::make_shared<waiting>()).first->second;
  co_await waiters->event.wait_until(deadline);
  if (!waiters->erased && waiters.use_count() == 2) waiting_.erase(uid);
  co_return waiters->erased;
}

task<result<>> table::save_all(save_list uids) {
  struct write {
    std::string uid;
    bool durably;
    std::uint32_t revision;
    task<result<>> done;
  };
  constexpr std::size_t max_at_once = 128;
  result<> outcome;
  while (!uids.empty()) {
    std::vector<write> writes;
    while (!uids.empty() && writes.size() < max_at_once) {
      const auto next = uids.extract(uids.begin());
      const auto* const self = find(next.key());
      if (self == nullptr) continue;
      io::isolate_call(next.key(), [&] {
        writes.emplace_back(next.key(), next.mapped(), self->fsm.revision(), disk_->save(self->pod(), next.mapped()));
      });
    }
    for (auto& each : writes) {
      auto saved = co_await std::move(each.done);
      // Somebody has removed the pod's directory, and no later try would find it.
      if (!saved && saved.error().kind == fault::not_found) saved = {};
      if (each.durably) on_flush.notify(each.uid, each.revision, saved);
      if (saved || find(each.uid) == nullptr) continue;
      unsaved_[each.uid] |= each.durably;
      outcome = saved;
    }
  }
  co_return outcome;
}

task<> table::save_changes() {
  while (!unsaved_.empty()) {
    const auto saved = co_await save_all(std::exchange(unsaved_, {}));
    // After a failure nobody is kept waiting for the next round.
    save_rounds_ += saved ? 1 : 2;
    saved_.notify_all();
    if (saved) continue;
    log::error(saved.error().message, "; the pods' state stays in memory, and will be saved when that is possible");
    co_await io::sleep_for(5s);
  }
  saving_ = false;
}

task<> table::await_saves() {
  // The round that is under way may have begun before the last change.
  const auto wanted = save_rounds_ + 2;
  const auto deadline = steady_now() + 800ms;
  while (saving_ && save_rounds_ < wanted && steady_now() < deadline) co_await saved_.wait_until(deadline);
}

void table::remember_deletion(const std::string& uid, timestamp now) {
  if (deleted_.insert(uid).second) deletions_.push_back({uid, now});
}

void table::forget_old_deletions(timestamp now) {
  for (auto turns = deletions_.size(); turns > 0; --turns) {
    if (deletions_.size() <= max_deletions && now < deletions_.front().time + deletion_memory) return;
    auto oldest = std::move(deletions_.front());
    deletions_.pop_front();
    if (find(oldest.uid) != nullptr) {
      deletions_.push_back(std::move(oldest));
    } else {
      deleted_.erase(oldest.uid);
      disk_->forget_deletion(oldest.uid);
    }
  }
}

}  // namespace interlink::pods
