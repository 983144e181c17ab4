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

task<> table::save_changes() {
  while (!unsaved_.empty()) {
    std::vector<std::pair<std::string, task<result<>>>> writes;
    while (!unsaved_.empty() && writes.size() < 128) {
      const auto uid = std::move(unsaved_.extract(unsaved_.begin()).value());
      const auto& progress = find(uid)->pod.progress;
      writes.emplace_back(uid, disk_->save(uid, to_line(progress), progress.settled));
    }
    std::optional<error> problem;
    for (auto& [uid, write] : writes) {
      const auto saved = co_await std::move(write);
      if (saved || saved.error().kind == fault::not_found || find(uid) == nullptr) continue;
      unsaved_.insert(uid);
      problem = saved.error();
    }
    if (!problem) continue;
    log::error(problem->message, "; the pods' state stays in memory, and will be saved when that is possible");
    saved_.notify_all();
    co_await os::sleep_for(5s);
  }
  saving_ = false;
  saved_.notify_all();
}

task<> table::flush() {
  if (saving_) co_await saved_.wait_until(steady_now() + 2s);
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
