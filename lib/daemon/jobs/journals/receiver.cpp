#include "daemon/jobs/journals/receiver.hpp"

#include "common/io/watch.hpp"
#include "common/util/log.hpp"

namespace interlink::journals {
namespace {

constexpr std::size_t max_reads_at_once = 256;
/// How often a spooled job that cannot publish its state is asked for it.
constexpr duration tail_period = 10s;

/// An exception fails the read of this journal alone.
journal_update read_one_of_a_batch(const std::string& path, journal_cursor from, std::uint64_t cap) {
  try {
    return read_journal(path, from, cap);
  } catch (const std::exception& bug) {
    return {.cursor = from, .error_message = cat("internal error: ", bug.what())};
  }
}

}  // namespace

receiver::receiver(const config::settings& config, store::data_directory& disk, schedd::pod_registry& pods,
                   io::task_group& tasks, schedd_finder schedd_of)
    : config_(&config),
      disk_(&disk),
      pods_(&pods),
      tasks_(&tasks),
      schedd_of_(std::move(schedd_of)),
      budget_(config, disk.journal_directory()) {}

void receiver::start() {
  const auto read_changed = [this](std::string_view uid) {
    // Without a name, changes have been missed. Each query has the running pods' journals read anyway.
    const auto* pod = pods_->find(uid);
    if (pod != nullptr && pod->at() != jobs::stage::settled) queue_read(std::string(uid), false);
  };
  const auto watching = io::watch_directory(*tasks_, disk_->journal_directory(), read_changed);
  if (!watching) log::warning(watching.error().message, "; state changes will show only with each queue query");
  budget_.start(*tasks_);
}

void receiver::watch(const std::string& uid) {
  if (!can_tail(uid)) return queue_read(uid, false);
  const auto* pod = pods_->find(uid);
  const auto& state = pod->pod().progress.state;
  // condor_tail gets no answer so soon, and the runner is about to publish its first state.
  const auto started = pod->observed().running_since;
  const bool has_just_started = started == 0 || wall_now() < started + (2 * one_second);
  if (state.containers.empty() && has_just_started) return;
  request_refresh(uid, state.containers.empty() ? 2s : tail_period);
}

void receiver::forget(const std::string& uid) {
  cursors_.erase(uid);
  copies_.erase(uid);
  tail_ended_.notify_all();
}

void receiver::queue_read(const std::string& uid, bool answer) {
  to_read_[uid] |= answer;
  if (!std::exchange(is_reading_, true)) tasks_->supervise("reading journals", [this] { return run_reads(); });
}

task<> receiver::run_reads() {
  struct read_request {
    std::string uid;
    bool answer;
    journal_cursor from;
    journal_update found;
  };
  while (!to_read_.empty()) {
    std::vector<read_request> batch;
    while (!to_read_.empty() && batch.size() < max_reads_at_once) {
      auto next = to_read_.extract(to_read_.begin());
      const auto cursor = cursors_.find(next.key());
      batch.push_back(
          {std::move(next.key()), next.mapped(), cursor != cursors_.end() ? cursor->second : journal_cursor{}});
    }
    const auto cap = static_cast<std::uint64_t>(config_->max_log_bytes);
    co_await io::offload_reading([&] {
      for (auto& each : batch) each.found = read_one_of_a_batch(disk_->journal_path(each.uid), each.from, cap);
    });
    for (auto& each : batch) apply_update(each.uid, std::move(each.found), each.answer);
    batch_read_.notify_all();
  }
  is_reading_ = false;
}

task<> receiver::read_now(std::string uid) {
  queue_read(uid, false);
  // The batch that is under way may be older than this call, so it takes two.
  for (int batches = 0; batches < 2 && is_reading_; ++batches) co_await batch_read_.wait_until();
}

task<> receiver::await_reads() {
  // One batch may be under way, and the last may not be full.
  for (auto batches = (to_read_.size() / max_reads_at_once) + 2; batches > 0 && is_reading_; --batches)
    co_await batch_read_.wait_until();
}

void receiver::apply_update(const std::string& uid, journal_update found, bool answer) {
  const auto* pod = pods_->find(uid);
  if (pod == nullptr) return;
  if (found.cursor.offset > 0 && pod->at() != jobs::stage::settled) cursors_[uid] = found.cursor;
  if (found.lacks_room) disk_->release_reserve();
  budget_.record_growth(found);
  if (found.growth > 0) pods_->touch(uid);
  if (answer) {
    if (const auto linked = linked_states_.find(uid); linked != linked_states_.end())
      found.snapshots.push_back(linked->second);
    pods_->dispatch(uid, jobs::event::journal_collected{std::move(found.snapshots), std::move(found.error_message)});
  } else if (!found.snapshots.empty() || !found.error_message.empty()) {
    pods_->dispatch(uid, jobs::event::journal_grew{std::move(found.snapshots), std::move(found.error_message)});
  }
}

bool receiver::has_reached(const jobs::job_fsm& pod, journal::position at) const {
  if (!pod.pod().is_spooled() || pod.has_whole_journal()) return true;
  const auto copy = copies_.find(pod.pod().spec.uid);
  return copy != copies_.end() && copy->second.reached >= at;
}

task<result<>> receiver::request_kill(std::string uid, std::uint32_t container, journal::kill_request request) {
  const auto* pod = pods_->find(uid);
  if (pod == nullptr) co_return result<>();
  if (!pods_->may_change_job_of(pod->pod())) co_return result<>();
  const strings job{pod->running_job()};
  co_return co_await schedd_of_(pod->pod())
      ->set_attribute(job, journal::kill_attribute(container), journal::to_attribute(request));
}

}  // namespace interlink::journals
