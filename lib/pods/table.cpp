#include "pods/table.hpp"

#include "base/log.hpp"

namespace interlink::pods {
namespace {

constexpr std::size_t most_deletions = 4096;
constexpr timestamp deletion_memory = 3600 * one_second;

}  // namespace

result<> table::load() {
  auto loaded = disk_->load([this](record pod) {
    auto& self = insert(std::move(pod));
    self.accepted = true;
    self.step = self.pod.progress.job.empty() ? stage::uncertain : stage::submitted;
  });
  for (const auto& [uid, time] : disk_->load_deletions()) {
    remember_deletion(uid, time);
    if (auto* self = find(uid)) self->deleted = true;
  }
  return loaded;
}

entry* table::find(std::string_view uid) {
  const auto found = entries_.find(uid);
  return found != entries_.end() ? found->second.get() : nullptr;
}

entry& table::insert(record pod) {
  auto self = std::make_unique<entry>(std::move(pod));
  const std::string_view uid = self->pod.spec.uid;
  return *entries_.emplace(uid, std::move(self)).first->second;
}

void table::erase(const std::string& uid, const error& why) {
  const auto gone = entries_.extract(uid);
  if (!gone) return;
  disk_->erase(gone.mapped()->pod.spec);
  unsaved_.erase(uid);
  if (const auto waiters = waiting_.extract(uid)) {
    waiters.mapped()->erased = why;
    waiters.mapped()->event.notify_all();
  }
  if (on_change) on_change(uid);
}

void table::for_each(const std::function<void(entry&)>& visit) {
  for (const auto& [uid, self] : entries_) visit(*self);
}

void table::changed(entry& self) {
  const auto& uid = self.pod.spec.uid;
  self.answer.clear();
  unsaved_.insert(uid);
  if (!std::exchange(saving_, true)) os::spawn(save_changes());
  touched(uid);
  if (on_change) on_change(uid);
}

void table::touched(std::string_view uid) {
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

task<result<>> table::save(std::set<std::string> uids) {
  result<> outcome;
  while (!uids.empty()) {
    std::vector<std::pair<std::string, task<result<>>>> writes;
    while (!uids.empty() && writes.size() < 128) {
      const auto uid = std::move(uids.extract(uids.begin()).value());
      if (const auto* self = find(uid))
        writes.emplace_back(uid, disk_->save(uid, to_line(self->pod.progress), self->pod.progress.settled));
    }
    for (auto& [uid, write] : writes) {
      const auto saved = co_await std::move(write);
      if (saved || saved.error().kind == fault::not_found || find(uid) == nullptr) continue;
      unsaved_.insert(uid);
      outcome = saved;
    }
  }
  co_return outcome;
}

task<> table::save_changes() {
  while (!unsaved_.empty()) {
    const auto saved = co_await save(std::exchange(unsaved_, {}));
    // After a failure nobody is kept waiting for the next round.
    save_rounds_ += saved ? 1 : 2;
    saved_.notify_all();
    if (saved) continue;
    log::error(saved.error().message, "; the pods' state stays in memory, and will be saved when that is possible");
    co_await os::sleep_for(5s);
  }
  saving_ = false;
}

task<> table::flush() {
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
    if (deletions_.size() <= most_deletions && now < deletions_.front().time + deletion_memory) return;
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
