#include "pods/journals.hpp"

#include <fcntl.h>

#include "base/log.hpp"
#include "os/watch.hpp"
#include "pods/journal_file.hpp"
#include "pods/outcome.hpp"

namespace interlink::pods {
namespace {

constexpr std::size_t first_tail = 64 << 10;
/// How often a job without chirp is asked for its state.
constexpr duration blind_period = 10s;
constexpr int fetches_to_try = 5;
/// condor_tail hangs until the starter's first report, some 8 s into the job.
constexpr int tails_to_try = 4;

/// For any job that is not running, condor_tail hangs.
bool can_tail(const entry* self) {
  return self != nullptr && self->pod.spec.spooled && self->pod.status == job_status::running && !self->fetched;
}

}  // namespace

void journals::start() {
  const auto read_named = [this](std::string_view uid) {
    if (auto* self = shared_->pods.find(uid)) read(*self);
  };
  const auto read_all = [this, read_named] {
    for (const auto& uid : os::list_folder(shared_->disk.journal_folder())) read_named(uid);
  };
  const auto watching = os::watch_folder(shared_->disk.journal_folder(),
                                         [=](std::string_view name) { name.empty() ? read_all() : read_named(name); });
  if (!watching) log::warning(watching.error().message, "; state changes will show only with each queue query");
  read_all();
}

void journals::read(entry& self) {
  if (self.pod.progress.settled) return;
  const auto path = shared_->disk.journal_path(self.pod.spec.uid);
  const auto file = os::open(path, O_RDONLY);
  const auto size = file ? file->size() : 0;
  if (size == self.journal_read || !file) return;
  const auto source = source_of(*file);
  const auto from = size < self.journal_read ? 0 : self.journal_read;
  const auto newest = journal::latest_snapshot(source, from, size);
  self.journal_read = end_of_lines(source, from, size);
  trim(*file, path);
  shared_->pods.touched(self.pod.spec.uid);
  if (!newest) return;

  const auto now = wall_now();
  bool changed = false;
  // The attempt before may have ended while the daemon was not looking.
  if (newest->at.attempt > std::max(self.pod.progress.state.at.attempt, 1U)) {
    if (auto last = journal::latest_snapshot(source, from, size, newest->at.attempt - 1))
      changed = absorb(self.pod, std::move(*last), now);
  }
  if (!absorb(self.pod, *newest, now) && !changed) return;
  // Only the queue can tell why the job was stopped.
  if (newest->interrupted || (newest->done && self.pod.spec.spooled)) shared_->query_soon.ring();
  shared_->pods.changed(self);
}

void journals::trim(const os::file& journal, const std::string& path) {
  const auto cap = static_cast<std::uint64_t>(shared_->site.max_log_bytes);
  const auto size = journal.size();
  if (size <= cap || size - first_data(journal) <= cap || !trimming_.insert(path).second) return;
  os::spawn([](journals* self, std::string file, std::uint64_t keep) -> task<> {
    result<> dropped;
    co_await os::offload([&] { dropped = drop_oldest(file, keep); });
    // Left in the set, the file is not tried again.
    if (!dropped && dropped.error().kind != fault::not_found)
      co_return log::warning(dropped.error().message, "; MaxPodLogSize cannot be kept on this file system");
    self->trimming_.erase(file);
  }(this, path, cap - (cap / 8)));
}

void journals::read_attribute(entry& self, std::string_view word) {
  const auto& uid = self.pod.spec.uid;
  auto state = journal::from_attribute(word);
  if (!state || state->at.attempt < self.pod.progress.state.at.attempt)
    return request_tail(uid, self.pod.progress.state.containers.empty() ? 2s : blind_period);
  // The result is taken from the fetched journal, so that the logs are complete when it shows.
  if (state->at <= self.pod.progress.state.at || state->done) return;
  const auto last = transfers_.find(uid);
  const bool tail_fails = last != transfers_.end() && !last->second.outcome;
  if (state->abridged) request_tail(uid, tail_fails ? blind_period : 0s);
  if ((state->containers.empty() && state->requeued.empty()) || (state->abridged && !tail_fails)) return;
  if (absorb(self.pod, std::move(*state), wall_now())) shared_->pods.changed(self);
}

void journals::request_tail(const std::string& uid, duration age) {
  const auto* self = shared_->pods.find(uid);
  if (!can_tail(self)) return;
  auto& last = transfers_[uid];
  if (last.tailing || (last.began != instant() && steady_now() < last.began + age)) return;
  last.tailing = true;
  os::spawn(run_tail(uid, self->pod.progress.job));
}

task<result<>> journals::tail(std::string uid) {
  const auto asked = steady_now();
  for (const auto deadline = asked + 100s; steady_now() < deadline;
       co_await shared_->pods.wait_for_change(uid, deadline)) {
    const auto* self = shared_->pods.find(uid);
    if (self == nullptr || self->fetched) co_return result<>();
    const auto last = transfers_.find(uid);
    if (last != transfers_.end() && last->second.began >= asked && self->pod.status == job_status::running)
      co_return last->second.outcome;
    request_tail(uid, 0s);
    if (!transfers_.contains(uid) || !(transfers_[uid].tailing || transfers_[uid].fetching)) co_return result<>();
  }
  co_return fail("condor_tail did not finish in time");
}

task<> journals::run_tail(std::string uid, std::string job) {
  auto began = steady_now();
  result<> outcome;
  for (int tries = 0; tries < tails_to_try; ++tries) {
    const auto permit = co_await tails_.acquire();
    if (!can_tail(shared_->pods.find(uid))) break;
    began = steady_now();
    outcome = co_await copy_tail(uid, job);
    if (outcome || outcome.error().kind != fault::unavailable || !shared_->schedd.reachable) break;
  }
  const auto last = transfers_.find(uid);
  if (last == transfers_.end()) co_return;
  last->second.tailing = false;
  last->second.began = began;
  last->second.outcome = outcome;
  shared_->pods.touched(uid);
}

task<result<>> journals::copy_tail(std::string uid, std::string job) {
  const auto path = shared_->disk.pod_folder(uid) + "/tail";
  const auto most = static_cast<std::size_t>(shared_->site.max_log_bytes);
  result<bool> merged = false;
  // The tool has no offset to give, so it is asked for more until the piece reaches back to what is here.
  for (std::size_t bytes = first_tail; merged && !*merged; bytes *= 8) {
    const auto piece = os::open(path, O_WRONLY | O_CREAT | O_TRUNC);
    result<> copied = piece ? result<>() : std::unexpected(piece.error());
    const auto keep = [&piece](std::string_view part) { (void)piece->write(part); };
    if (copied)
      copied = co_await shared_->tools.tail(job, std::string(plan::journal_file), std::min(bytes, most), keep);
    if (copied) {
      merged = co_await merge(uid, path, bytes >= most || piece->size() < bytes);
    } else {
      merged = std::unexpected(copied.error());
    }
  }
  co_return merged.transform([](bool /*whole*/) {});
}

void journals::request_fetch(const std::string& uid) {
  if (!std::exchange(transfers_[uid].fetching, true))
    os::spawn(run_fetch(uid, shared_->pods.find(uid)->pod.progress.job));
}

task<> journals::run_fetch(std::string uid, std::string job) {
  const auto permit = co_await fetches_.acquire();
  auto outcome = co_await shared_->tools.fetch_output(job);
  if (outcome) {
    const auto merged = co_await merge(uid, cat(shared_->disk.pod_folder(uid), "/", plan::journal_file), true);
    if (!merged) outcome = std::unexpected(merged.error());
  }
  auto* self = shared_->pods.find(uid);
  if (self == nullptr || !transfers_.contains(uid)) co_return;
  if (!outcome) log::warning("pod ", uid, ": could not fetch its journal: ", outcome.error().message);
  // An outage, or a full disk here, is no reason to give up on the pod's result.
  const bool hopeless = !outcome && shared_->schedd.reachable &&
                        (outcome.error().kind == fault::refused || outcome.error().kind == fault::not_found);
  self->fetched = outcome || (hopeless && ++transfers_[uid].failed_fetches >= fetches_to_try);
  if (self->fetched) shared_->query_soon.ring();
  transfers_[uid].fetching = false;
  shared_->pods.touched(uid);
}

task<result<bool>> journals::merge(std::string uid, std::string path, bool whole) {
  result<std::optional<journal::position>> reached;
  const auto target = shared_->disk.journal_path(uid);
  co_await os::offload([&] { reached = merge_journal(path, target, whole); });
  if (!reached) co_return std::unexpected(reached.error());
  auto* self = shared_->pods.find(uid);
  if (const auto at = *reached; self != nullptr && at) {
    self->journal_at = *at;
    read(*self);
  }
  co_return reached->has_value();
}

}  // namespace interlink::pods
