#include "daemon/htcondor/schedd/driver.hpp"

#include <algorithm>
#include <ranges>

#include "common/util/log.hpp"
#include "daemon/htcondor/schedd/untagged_jobs.hpp"

namespace interlink::schedd {
namespace {

namespace event = jobs::event;

/// Keeps a command line well under the kernel's limit.
constexpr std::size_t max_per_call = 500;
constexpr std::ptrdiff_t max_edits_per_query = 8;

strings pop_batch(std::set<std::string>& waiting) {
  strings some;
  while (!waiting.empty() && some.size() < max_per_call)
    some.push_back(std::move(waiting.extract(waiting.begin()).value()));
  return some;
}

/// Tells a call that hangs from one that is slow as usual.
bool is_overdue(instant began, duration last_took) {
  return steady_now() - began > std::clamp<duration>(4 * last_took, 3s, 30s);
}

/// Whether a factory has yet to make the job. A pod that does not know its job could be in any.
bool is_promised(std::string_view job, const factories& found) {
  if (job.empty()) return std::ranges::any_of(found, [](const auto& each) { return each.second.has_more(); });
  const auto factory = found.find(cluster_of(job));
  take_until(job, '.');
  return factory != found.end() && to_number(job) >= factory->second.made;
}

/// When the pod's spooled job came to its machine, as far as the daemon knows; 0 unless it is there, and reports to
/// this queue.
timestamp spooled_start_time(const jobs::job_fsm& pod, const jobs::job_ad& job) {
  if (!pod.pod().is_spooled() || job.status != jobs::job_status::running || job.routed) return 0;
  if (const auto since = pod.observed().running_since; since != 0) return since;
  // The schedd's clock, which a transfer of input has to go by, counts whole seconds and may be ahead.
  return job.transferring_input ? std::min(job.started + one_second, wall_now()) : wall_now();
}

}  // namespace

jobs::tick next_tick() {
  static jobs::tick last = 0;
  return ++last;
}

driver::driver(std::string name, std::unique_ptr<connection> schedd, pod_registry& pods, io::task_group& tasks,
               std::function<duration()> poll_period)
    : name_(std::move(name)),
      schedd_(std::move(schedd)),
      pods_(&pods),
      tasks_(&tasks),
      poll_period_(std::move(poll_period)) {}

void driver::start() {
  tasks_->supervise("the queries of the queue", [this] { return run_queries(); });
  tasks_->supervise("the submits", [this] { return run_submits(); });
}

health driver::current_health() const {
  const bool query_hangs = query_began_ && is_overdue(*query_began_, last_query_took_);
  const bool submit_hangs = is_submitting() && is_overdue(schedule_.under_way().front().began, last_submit_took_);
  if (!contact_.reachable || query_hangs || submit_hangs || steady_now() < avoided_until_) return health::unhealthy;
  return contact_.checked == 0 ? health::unchecked : health::healthy;
}

bool driver::has_job(std::string_view global_id) const {
  return std::ranges::binary_search(global_ids_, stable_hash(global_id));
}

void driver::query_by(instant due) {
  if (due >= next_query_) return;
  next_query_ = due;
  query_moved_.notify_all();
}

void driver::cancel_changes() {
  to_shorten_.clear();
  to_edit_.clear();
  to_remove_.clear();
  to_release_.clear();
}

task<> driver::run_queries() {
  while (!stopping_) {
    const auto began = steady_now();
    next_query_ = began + poll_period_();
    if (release_due_ <= began) release_due_.reset();
    if (release_due_) query_by(*release_due_);
    co_await query();
    co_await carry_out_changes();
    // However often it is asked for, a query leaves the schedd most of its time.
    const duration min_pause = contact_.reachable ? 50ms : 1000ms;
    co_await io::sleep_for(std::clamp<duration>(2 * (steady_now() - began), min_pause, 5s));
    while (steady_now() < next_query_) co_await query_moved_.wait_until(next_query_);
  }
}

task<> driver::query() {
  const auto began = next_tick();
  std::vector<std::uint64_t> global_ids;
  timestamp last_spooled_start = 0;

  const job_sink take = [&](const listed_job& job) {
    const auto& uid = job.uid;
    if (uid.empty()) return;
    global_ids.push_back(stable_hash(job.global_id));
    claims_.record(job);
    const auto* pod = pods_->find(uid);
    if (pod != nullptr) last_spooled_start = std::max(last_spooled_start, spooled_start_time(*pod, job.ad));
    if (pod != nullptr && pod->pod().access_point() == name_)
      return pods_->dispatch(uid, event::job_seen{&job.ad, began});
    const auto how = pods_->handle_unmatched_job(job, name_, began);
    if (how == jobs::removal::plain)
      log::warning("pod ", one_line(uid), ": removing job ", job.ad.id, ", which the pod does not want");
    if (how) remove(job.ad.id, *how);
  };
  const auto began_at = query_began_.emplace(steady_now());
  const auto outcome = co_await schedd_->list_jobs(take);
  query_began_.reset();
  if (outcome) last_query_took_ = steady_now() - began_at;
  // A personal pool stops with the daemon, and so fails the calls that are under way.
  if (!outcome && stopping_) co_return;
  record_contact(outcome);
  claims_.end_query(outcome.has_value());
  if (outcome && last_spooled_start != 0) {
    const auto age = duration(wall_now() - last_spooled_start);
    if (const auto due = early_.after_start(age, steady_now(), poll_period_())) query_by(*due);
  }
  if (outcome) {
    std::ranges::sort(global_ids);
    global_ids_ = std::move(global_ids);
    has_listed_jobs_ = true;
  }
  pods_->dispatch_to_all(name_, event::query_ended{began, outcome.has_value()});
}

void driver::record_contact(const result<>& outcome) {
  const auto now = wall_now();
  const auto who = name_.empty() ? "the schedd" : "the schedd of " + name_;
  if (contact_.reachable && !outcome) log::error(who, " does not answer: ", outcome.error().message);
  if (!contact_.reachable && outcome) log::info(who, " answers again");
  const bool is_as_before = contact_.checked != 0 && contact_.reachable == outcome.has_value();
  contact_ = {.reachable = outcome.has_value(),
              .checked = now,
              .since = is_as_before ? contact_.since : now,
              .error_message = outcome ? "" : outcome.error().message};
  if (outcome) backlog_changed_.notify();
  if (!outcome) pods_->touch_all();
}

// Whatever fails here, the next query shows what is left to do.
task<> driver::carry_out_changes() {
  auto shortenings = std::exchange(to_shorten_, {});
  auto edits = std::exchange(to_edit_, {});
  auto removals = std::exchange(to_remove_, {});
  auto releases = std::exchange(to_release_, {});
  if (!contact_.reachable) co_return;
  failed_before_ = std::exchange(failed_now_, {});
  for (auto& [seconds, jobs] : shortenings) {
    while (!jobs.empty()) {
      const auto some = pop_batch(jobs);
      const auto outcome = co_await schedd_->set_attribute(some, std::string(journal::grace_attribute), cat(seconds));
      if (!outcome) report_failed_change("shorten the grace period of", some, outcome.error());
    }
  }
  // Each distinct edit takes a call, and the removals are not to wait for many. The next query brings the rest again.
  for (auto& [change, jobs] : edits | std::views::take(max_edits_per_query)) {
    const auto some = pop_batch(jobs);
    const auto outcome = co_await schedd_->edit(some, change);
    if (outcome) query_by(steady_now());
    if (!outcome) report_failed_change("edit", some, outcome.error());
  }
  for (auto& [how, jobs] : removals) {
    while (!jobs.empty()) {
      const auto some = pop_batch(jobs);
      const auto outcome = co_await schedd_->remove(some, how);
      if (outcome) query_by(steady_now());
      if (!outcome) report_failed_change("remove", some, outcome.error());
    }
  }
  while (!releases.empty()) {
    const auto some = pop_batch(releases);
    const auto outcome = co_await schedd_->release(some);
    if (!outcome) report_failed_change("release", some, outcome.error());
  }
}

// HTCondor's tools also fail for a job that has ended since the query, as one whose pod is deleted right after its
// result often has. So a failure counts only once the next query has asked for the same change, and that fails too.
void driver::report_failed_change(std::string_view change, const strings& jobs, const error& cause) {
  bool is_repeated = false;
  for (const auto& job : jobs) {
    auto key = cat(change, " ", job);
    if (failed_before_.contains(key)) is_repeated = true;
    failed_now_.insert(std::move(key));
  }
  const auto message = cat("could not ", change, " ", jobs.size(), " job(s): ", cause.message);
  if (is_repeated && !stopping_) return log::warning(message);
  log::debug(message);
  query_by(steady_now());
}

void driver::look_up(std::string uid) {
  to_look_up_.insert(std::move(uid));
  if (!std::exchange(looking_up_, true))
    tasks_->supervise("the searches of the history", [this] { return run_lookups(); });
}

task<> driver::run_lookups() {
  while (!to_look_up_.empty()) {
    const auto uids = pop_batch(to_look_up_);
    const bool has_answered = co_await io::isolate("a search of the history", look_up_together(uids));
    if (has_answered) continue;
    for (const auto& uid : uids) pods_->dispatch(uid, event::looked_up{.error_message = "internal error"});
  }
  looking_up_ = false;
}

task<> driver::look_up_together(strings uids) {
  std::map<std::string, jobs::job_ad> ended;
  const job_sink take = [&](const listed_job& job) {
    const auto& uid = job.uid;
    const auto* pod = pods_->find(uid);
    if (pod == nullptr) return;
    const auto& known = pod->pod().progress.job;
    if (known.empty() || known == job.ad.id) ended.emplace(uid, job.ad);
  };
  // In this order, a job that a factory makes meanwhile cannot slip between the two.
  const auto promised = co_await schedd_->list_factories();
  result<bool> searched = promised.transform([](const factories& /*found*/) { return true; });
  if (promised) searched = co_await schedd_->search_history(uids, take);
  if (!searched && !stopping_)
    log::error("cannot tell what became of ", uids.size(), " job(s): ", searched.error().message);

  const bool stopped_short = searched && !*searched && !ended.empty();
  for (auto& uid : uids) {
    const auto* pod = pods_->find(uid);
    if (pod == nullptr) continue;
    event::looked_up answer{.at = next_tick()};
    if (!searched) {
      answer.error_message = searched.error().message;
    } else if (const auto job = ended.find(uid); job != ended.end()) {
      answer.job = job->second;
    } else if (stopped_short) {
      to_look_up_.insert(std::move(uid));
      continue;
    } else {
      answer.may_yet_appear = is_promised(pod->pod().progress.job, *promised);
      answer.had_factories = !promised->empty();
    }
    pods_->dispatch(uid, answer);
  }
}

}  // namespace interlink::schedd
