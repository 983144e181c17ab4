// The part of `receiver` that copies a spooled job's journal from its machine or its schedd.
#include <fcntl.h>

#include "common/util/log.hpp"
#include "daemon/jobs/journals/receiver.hpp"

namespace interlink::journals {
namespace {

constexpr std::size_t first_tail = 64 << 10;
/// condor_tail hangs until the starter's first report, some 8 s into the job.
constexpr int tails_to_try = 4;
constexpr int max_fetches = 2;
constexpr std::size_t max_in_a_fetch = 100;

}  // namespace

bool receiver::can_tail(std::string_view uid) const {
  const auto* pod = pods_->find(uid);
  if (pod == nullptr || !pod->pod().is_spooled() || pod->has_whole_journal()) return false;
  const auto& [spec, progress] = pod->pod();
  const bool has_all = progress.state.done && has_reached(*pod, progress.state.at);
  // For any job that is not running, condor_tail hangs.
  return pod->observed().status == jobs::job_status::running && !has_all && !is_fed(spec.uid);
}

void receiver::request_refresh(const std::string& uid, duration age) {
  if (!can_tail(uid)) return;
  auto& copy = copies_[uid];
  const bool is_fresh = copy.tailed != instant() && steady_now() < copy.tailed + age;
  if (copy.tailing || is_fresh) return;
  copy.tailing = true;
  tasks_->spawn("pod " + uid, run_tail(uid), [this, uid] { end_tail(uid, steady_now(), fail("internal error")); });
}

task<result<>> receiver::refresh(std::string uid) {
  const auto requested_at = steady_now();
  const auto deadline = requested_at + 100s;
  const auto* pod = pods_->find(uid);
  if (pod != nullptr && !pod->pod().is_spooled() && !pod->has_whole_journal()) co_await read_now(uid);
  // The job's ad may have brought a state whose log is still on the link.
  const auto link_is_behind = [&] {
    const auto* const fed = is_fed(uid) ? pods_->find(uid) : nullptr;
    return fed != nullptr && !has_reached(*fed, fed->pod().progress.state.at);
  };
  while (link_is_behind() && steady_now() < requested_at + 5s) co_await io::sleep_for(10ms);
  while (steady_now() < deadline) {
    const auto copy = copies_.find(uid);
    const bool is_being_fetched = copy != copies_.end() && copy->second.fetching;
    if (!can_tail(uid) && !is_being_fetched) co_return result<>();
    if (!is_being_fetched && copy != copies_.end() && copy->second.tailed >= requested_at)
      co_return copy->second.outcome;
    request_refresh(uid, 0s);
    co_await tail_ended_.wait_until(std::min(deadline, steady_now() + 1s));
  }
  co_return fail("condor_tail did not finish in time");
}

task<> receiver::run_tail(std::string uid) {
  auto began = steady_now();
  result<> outcome;
  for (int tries = 0; tries < tails_to_try && can_tail(uid); ++tries) {
    const auto permit = co_await calls_for(uid).tails.acquire();
    if (!can_tail(uid)) break;
    began = steady_now();
    outcome = co_await copy_tail(uid);
    const bool timed_out = !outcome && outcome.error().kind == fault::unavailable && steady_now() > began + 2s;
    if (!timed_out) break;
  }
  end_tail(uid, began, outcome);
}

void receiver::end_tail(const std::string& uid, instant began, const result<>& outcome) {
  if (const auto copy = copies_.find(uid); copy != copies_.end()) {
    copy->second.tailing = false;
    copy->second.tailed = began;
    copy->second.outcome = outcome;
  }
  tail_ended_.notify_all();
  pods_->touch(uid);
}

task<result<>> receiver::copy_tail(std::string uid) {
  const auto* pod = pods_->find(uid);
  auto* const schedd = schedd_of_(pod->pod());
  const auto job = pod->running_job();
  const auto path = disk_->pod_directory(uid) + "/tail";
  const auto max_bytes = static_cast<std::size_t>(config_->max_log_bytes);
  // The tool has no offset to give, so it is asked for more until the chunk reaches back to what is here.
  for (std::size_t bytes = first_tail;; bytes *= 8) {
    std::string chunk;
    const std::function<void(std::string_view)> keep = [&chunk](std::string_view part) { chunk += part; };
    auto copied = co_await schedd->tail(job, std::min(bytes, max_bytes), keep);
    if (copied) co_await io::offload([&] { copied = io::write_file(path, chunk); });
    if (!copied) co_return copied;
    const bool is_all_there_is = bytes >= max_bytes || chunk.size() < bytes;
    const auto merged = co_await merge(uid, path, is_all_there_is);
    if (!merged || *merged) co_return merged.transform([](bool /*joined*/) {});
  }
}

void receiver::fetch(const std::string& uid) {
  copies_[uid].fetching = true;
  auto& calls = calls_for(uid);
  calls.to_fetch.insert(uid);
  if (calls.fetching == max_fetches) return;
  ++calls.fetching;
  tasks_->supervise("fetching journals", [this, &calls] { return run_fetches(&calls); });
}

task<> receiver::run_fetches(spool_calls* calls) {
  auto& waiting = calls->to_fetch;
  while (!waiting.empty()) {
    strings uids;
    while (!waiting.empty() && uids.size() < max_in_a_fetch) uids.push_back(waiting.extract(waiting.begin()).value());
    const bool has_answered = co_await io::isolate("a fetch of journals", fetch_together(uids));
    if (has_answered) continue;
    for (const auto& uid : uids) give_up_fetch(uid, "internal error");
  }
  --calls->fetching;
}

void receiver::give_up_fetch(const std::string& uid, std::string error_message) {
  if (const auto copy = copies_.find(uid); copy != copies_.end()) copy->second.fetching = false;
  pods_->dispatch(uid, jobs::event::journal_collected{.error_message = std::move(error_message)});
}

task<> receiver::fetch_together(strings uids) {
  // The daemon may have gone on standby while these waited for their turn.
  for (const auto& uid : std::exchange(uids, {})) {
    const auto* pod = pods_->find(uid);
    if (pod == nullptr) continue;
    if (pods_->may_change_job_of(pod->pod())) {
      uids.push_back(uid);
    } else {
      give_up_fetch(uid, "this daemon does not hold its node's Lease");
    }
  }
  if (uids.empty()) co_return;
  strings jobs;
  for (const auto& uid : uids) jobs.push_back(pods_->find(uid)->pod().progress.job);
  const auto outcome = co_await schedd_of_(pods_->find(uids.front())->pod())->fetch(std::move(jobs));

  const bool one_may_be_at_fault = !outcome && outcome.error().kind != fault::unavailable && uids.size() > 1;
  if (one_may_be_at_fault) {
    const auto middle = uids.begin() + (std::ssize(uids) / 2);
    const std::array halves{strings(uids.begin(), middle), strings(middle, uids.end())};
    for (const auto& half : halves) co_await fetch_together(half);
    co_return;
  }
  for (const auto& uid : uids) co_await finish_fetch(uid, outcome);
}

task<> receiver::finish_fetch(std::string uid, result<> outcome) {
  if (outcome) {
    const auto merged = co_await merge(uid, cat(disk_->pod_directory(uid), "/", plan::journal_file), true);
    if (!merged) outcome = std::unexpected(merged.error());
  }
  if (!outcome) log::warning("pod ", uid, ": could not fetch its journal: ", outcome.error().message);
  // What is here is all that there will be, if the schedd has none.
  const bool is_conclusive = outcome || outcome.error().kind == fault::not_found;
  if (is_conclusive) {
    read(uid);
    co_await read_now(uid);
  } else {
    pods_->dispatch(uid, jobs::event::journal_collected{.error_message = outcome.error().message});
  }
  if (const auto copy = copies_.find(uid); copy != copies_.end()) copy->second.fetching = false;
  tail_ended_.notify_all();
}

task<result<bool>> receiver::merge(std::string uid, std::string path, bool whole) {
  result<std::optional<journal::position>> reached;
  const auto target = disk_->journal_path(uid);
  co_await io::offload([&] { reached = merge_journal(path, target, whole); });
  if (!reached) co_return std::unexpected(reached.error());
  if (!*reached) co_return false;
  if (const auto copy = copies_.find(uid); copy != copies_.end()) copy->second.reached = **reached;
  co_await read_now(uid);
  co_return true;
}

}  // namespace interlink::journals
