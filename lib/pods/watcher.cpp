#include "pods/watcher.hpp"

#include "base/log.hpp"
#include "condor/submit.hpp"

namespace interlink::pods {
namespace {

/// Keeps a command line well under the kernel's limit.
constexpr std::size_t most_per_call = 500;

/// The schedd releases a spooled job a second after its submit. If it dies in that second, nothing ever can.
constexpr duration release_patience = 15s;

std::string cluster_of(std::string_view job) { return std::string(take_until(job, '.')); }

}  // namespace

task<> watcher::run() {
  while (!shared_->stopping) {
    const auto began = steady_now();
    co_await query();
    shared_->pods.forget_old_deletions(wall_now());
    // However often it is asked for, a query leaves the schedd most of its time.
    const auto rest = std::clamp<duration>(2 * (steady_now() - began), shared_->schedd.reachable ? 50ms : 1000ms, 5s);
    const int seconds = shared_->site.queue_poll_seconds;
    const auto next = began + std::chrono::seconds(seconds > 0 ? seconds : (shared_->tools.remote() ? 2 : 5));
    co_await os::sleep_for(rest);
    co_await shared_->query_soon.wait_until(next);
  }
}

bool watcher::includes(std::string_view global_job_id) const {
  return std::ranges::binary_search(global_ids_, stable_hash(global_job_id));
}

std::string watcher::constraint(const std::string& ours, const strings& clusters) const {
  const auto adopted = cat(" || (InterlinkInstance is undefined && member(ClusterId, {", join(clusters, ","), "}))");
  return cat("(InterlinkInstance is \"", shared_->disk.instance(), "\"", ours, ")", clusters.empty() ? "" : adopted);
}

task<> watcher::query() {
  ++shared_->queries;
  round found;
  strings clusters;
  shared_->pods.for_each([&](entry& self) {
    if (!self.pod.adopted() || (self.pod.progress.settled && !self.deleted)) return;
    found.adopted[self.pod.progress.job] = self.pod.spec.uid;
    clusters.push_back(cluster_of(self.pod.progress.job));
  });
  const auto take = [&](const condor::ad& ad) { take_ad(read_job_ad(ad, shared_->disk.instance()), found); };
  const auto outcome = co_await shared_->tools.queue(constraint("", clusters), job_attributes(), take);
  note_contact(outcome);
  if (outcome) {
    std::ranges::sort(found.global_ids);
    global_ids_ = std::move(found.global_ids);
    unreleased_ = std::move(found.unreleased);
  }
  auto unexplained = settle_absent();
  if (!outcome) co_return;
  // Why a pod failed is on the disk before its job goes.
  if (!found.to_remove.empty()) co_await shared_->pods.flush();
  for (auto& [how, jobs] : found.to_remove) co_await remove(std::move(jobs), how);
  if (!found.to_release.empty()) co_await shared_->tools.release(std::move(found.to_release));
  if (!unexplained.empty()) co_await consult_history(std::move(unexplained), &found);
}

void watcher::note_contact(const result<>& outcome) {
  auto& schedd = shared_->schedd;
  const auto now = wall_now();
  if (schedd.reachable && !outcome) log::error("the schedd does not answer: ", outcome.error().message);
  if (!schedd.reachable && outcome) log::info("the schedd answers again");
  const bool same = schedd.checked != 0 && schedd.reachable == outcome.has_value();
  schedd = {outcome.has_value(), now, same ? schedd.since : now, outcome ? "" : outcome.error().message};
  if (outcome) submits_->resume();
  if (!outcome) shared_->pods.wake_all();
}

entry* watcher::owner_of(const job_ad& job, const round& found) {
  if (!job.uid.empty()) return shared_->pods.find(job.uid);
  const auto adopted = found.adopted.find(job.id);
  auto* self = adopted != found.adopted.end() ? shared_->pods.find(adopted->second) : nullptr;
  // A job that is younger than its .jid file is another, in a queue that has started its numbers over.
  return self != nullptr && job.queued <= self->pod.spec.created + (300 * one_second) ? self : nullptr;
}

void watcher::take_ad(const job_ad& job, round& found) {
  auto* self = owner_of(job, found);
  if (self == nullptr && job.uid.empty()) return;
  const bool undecided = self != nullptr && self->step == stage::uncertain;
  // The ad may be older than the submit's outcome.
  if (self != nullptr && (self->step == stage::submitting || (undecided && self->last_query == shared_->queries)))
    return;
  if (undecided && !job.half_submitted() && !job.removed_by_us()) {
    log::info("pod ", job.uid, ": found its job ", job.id, " in the queue");
    self->pod.progress.job = job.id;
    self->step = stage::submitted;
    shared_->pods.changed(*self);
  }

  if (self != nullptr && self->pod.progress.job == job.id) disown_if_stuck(*self, job, found);

  const auto now = wall_now();
  auto action = dispose_stray(job, now);
  auto how = condor::removal::plain;
  if (self != nullptr && self->pod.progress.job == job.id) {
    self->last_query = shared_->queries;
    found.global_ids.push_back(stable_hash(job.global_id));
    if (!self->deleted) apply(*self, job);
    action = dispose(self->pod, job, self->deleted, self->fetched, now);
  } else if (action == disposal::remove) {
    log::warning("pod ", one_line(job.uid), ": removing job ", job.id, ", which is ",
                 self != nullptr ? "left over from a failed submit" : "an orphan");
    // The schedd may yet release this job, which is then the pod's. So there is no other until a query shows it gone.
    if (self != nullptr && self->step == stage::uncertain) {
      self->last_query = shared_->queries;
      how = condor::removal::if_spooling;
    }
  }
  if (action == disposal::fetch) journals_->request_fetch(job.uid);
  if (action == disposal::release) found.to_release.push_back(job.id);
  if (action == disposal::remove) found.to_remove[how].push_back(job.id);
  if (action == disposal::force_out) found.to_remove[condor::removal::forced].push_back(job.id);
}

void watcher::disown_if_stuck(entry& self, const job_ad& job, round& found) {
  if (!job.awaits_input() || !self.pod.spec.spooled || job.attempts > 0 || self.pod.adopted()) return;
  const auto seen = unreleased_.find(job.id);
  const auto since = found.unreleased[job.id] = seen != unreleased_.end() ? seen->second : steady_now();
  if (steady_now() < since + release_patience) return;
  self.pod.progress.job.clear();
  self.pod.status = job_status::unknown;
  self.step = stage::uncertain;
  shared_->pods.changed(self);
}

void watcher::apply(entry& self, const job_ad& job) {
  const bool spooled = self.pod.spec.spooled;
  // The file is read again in case the data folder is on a file system that reports no changes.
  if (!spooled && job.attempts > 0) journals_->read(self);
  // A completed job is judged by its journal.
  const bool awaits_journal = spooled && job.status == job_status::completed && !self.fetched;
  if (awaits_journal) self.pod.status = job.status;
  const auto before = std::pair(self.pod.progress.state.interrupted, has_result(self.pod));
  if (!awaits_journal && observe(self.pod, job, wall_now())) {
    self.answer.clear();
    // Most changes are to the job's status alone, which is not stored.
    if (job.attempts > 0 || before != std::pair(self.pod.progress.state.interrupted, has_result(self.pod)))
      shared_->pods.changed(self);
  }
  if (spooled && (job.status == job_status::running || job.status == job_status::idle)) journals_->read_attribute(self, job.state_word);
}

strings watcher::settle_absent() {
  strings over;
  strings unexplained;
  const auto now = wall_now();
  shared_->pods.for_each([&](entry& self) {
    const auto& uid = self.pod.spec.uid;
    if (self.step == stage::queued && expire(self.pod, now)) shared_->pods.changed(self);
    const bool absent = shared_->schedd.reachable && self.last_query != shared_->queries &&
                        (self.step == stage::submitted || self.step == stage::uncertain);
    if (self.pod.progress.settled && !self.deleted) return;
    if (absent && !self.deleted) journals_->read(self);
    // Only the history can tell the id of a job that came and went unseen.
    if (self.deleted || (has_result(self.pod) && self.step != stage::uncertain)) {
      if (absent || self.step == stage::queued) over.push_back(uid);
    } else if (absent && unexplained.size() < most_per_call) {
      unexplained.push_back(uid);
    }
  });
  for (const auto& uid : over) settle(uid);
  if (unexplained.size() == most_per_call) shared_->query_soon.ring();
  return unexplained;
}

void watcher::settle(const std::string& uid) {
  auto& self = *shared_->pods.find(uid);
  journals_->forget(uid);
  if (self.deleted) return shared_->pods.erase(uid);
  self.pod.progress.settled = self.fetched = true;
  shared_->pods.changed(self);
}

task<> watcher::consult_history(strings uids, const round* found) {
  strings ours;
  strings clusters;
  for (const auto& uid : uids) {
    const auto* self = shared_->pods.find(uid);
    if (self != nullptr && self->pod.adopted()) clusters.push_back(cluster_of(self->pod.progress.job));
    ours.push_back(cat("\"", uid, "\""));
  }
  // Of the jobs that the daemon removed, those of a pod without a result were left over from failed submits.
  const auto wanted = cat(" && member(InterlinkPodUID, {", join(ours, ","), "}) && !regexp(\"", condor::our_removal,
                          "|", condor::staging_removal, "\", RemoveReason ?: \"\")");
  std::map<std::string, job_ad> ended;
  std::size_t matches = 0;
  const auto take = [&](const condor::ad& ad) {
    ++matches;
    auto job = read_job_ad(ad, shared_->disk.instance());
    const auto* self = owner_of(job, *found);
    if (self != nullptr && (self->pod.progress.job.empty() || self->pod.progress.job == job.id))
      ended.emplace(self->pod.spec.uid, std::move(job));
  };
  const auto outcome =
      co_await shared_->tools.history(constraint(wanted, clusters), job_attributes(), uids.size(), take);
  // A schedd that crashes can write a job twice, and the search may then have stopped short of another.
  const bool cut_short = matches >= uids.size() && !ended.empty();
  if (!outcome) co_return log::error("cannot tell what became of ", uids.size(), " job(s): ", outcome.error().message);

  const auto now = wall_now();
  for (const auto& uid : uids) {
    auto* self = shared_->pods.find(uid);
    if (self == nullptr || self->deleted) continue;
    auto& pod = self->pod;
    const auto job = ended.find(uid);
    if (job == ended.end() && cut_short) continue;
    // A journal proves that there was a job, whatever the history has kept.
    if (job == ended.end() && self->step == stage::uncertain && pod.progress.state.at.attempt == 0 &&
        !has_result(pod)) {
      submits_->retry(uid);
      continue;
    }
    if (job != ended.end()) {
      pod.progress.job = job->second.id;
      observe(pod, job->second, now);
    }
    fail_pod(pod, "JobLost", cat("job ", pod.progress.job, " is neither in HTCondor's queue nor in its history"), now);
    self->step = stage::submitted;
    settle(uid);
  }
}

task<> watcher::remove(strings jobs, condor::removal how) {
  for (std::size_t first = 0; first < jobs.size(); first += most_per_call) {
    const auto some = std::span(jobs).subspan(first, std::min(most_per_call, jobs.size() - first));
    const auto outcome =
        co_await shared_->tools.remove(strings(some.begin(), some.end()), std::string(condor::our_removal), how);
    // The next query shows what is left to do.
    if (outcome) shared_->query_soon.ring();
    if (!outcome) log::warning("could not remove ", some.size(), " job(s): ", outcome.error().message);
  }
}

}  // namespace interlink::pods
