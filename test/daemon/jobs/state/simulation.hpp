#pragma once

#include <functional>

#include "daemon/jobs/state/job_fsm.hpp"
#include "daemon/jobs/state/progress.hpp"
#include "simulated_pool.hpp"

/// One pod's life under the real machine. Each call to the schedd or the disk takes effect and is answered at moments
/// of its own, and may fail, or be cut short by a crash, at either.
namespace simulation {

namespace event = jobs::event;
using kind = jobs::action::kind;

/// A way in which the code around the machine could mislead it. Each must make the simulation fail.
enum class defect : std::uint8_t {
  none,
  unreadable_pods_are_none,
  unreadable_deletions_are_none,
  unreadable_journal_is_empty,
  query_as_another_user_is_complete,
  refused_fetch_finds_no_journal,
  refused_credential_refuses_the_job,
  history_that_is_off_cannot_tell,
  slow_history_holds_up_queries,
  journal_is_read_after_the_verdict,
  result_is_not_flushed,
  promised_job_is_lost,
  move_is_not_flushed,
  broken_submit_never_reached_the_queue,
  completed_job_leaves_by_itself,
};

struct violation : std::runtime_error {
  using runtime_error::runtime_error;
};

class life {
 public:
  life(std::uint64_t seed, defect planted) : chance_(seed), planted_(planted) {
    pool_.schedd.now = 1000 * one_second;
    spec_ = {.uid = "u",
             .restart = pool_.once ? k8s::restart_policy::never : k8s::restart_policy::on_failure,
             .spooled = chance_.one_in(2),
             .containers = {{.name = "main"}},
             .job = {.output_remaps = pool_.stages_out ? "file=URL" : ""}};
    has_two_access_points_ = chance_.one_in(3);
    has_factory_ = !spec_.spooled && chance_.one_in(6);
    forbids_streams_ = chance_.one_in(12);
    gets_deleted_ = chance_.one_in(4);
    history_hangs_ = gets_deleted_ && chance_.one_in(4);
  }

  /// Throws `violation`.
  void live() {
    saved_ = flushed_ = jobs::record{.spec = spec_};
    pod_ = jobs::job_fsm::created(spec_);
    dispatch(event::flushed{});
    for (auto steps = chance_.below(200); steps > 0; --steps) step();
    has_faults_ = false;
    if (gets_deleted_ && !delete_is_stored_) ask_for_delete();
    for (int steps = 0; !is_at_rest(); ++steps) {
      require(steps < 5000, "the pod does not get on, or a job is left");
      step();
    }
  }

  std::uint64_t steps = 0;
  std::uint64_t crashes = 0;

 private:
  /// A call under way. Running it gives what is to happen next, if anything.
  struct call {
    std::function<call()> next;
  };

  static void require(bool holds, std::string_view what) {
    if (!holds) throw violation(std::string(what));
  }
  bool fails() { return has_faults_ && chance_.one_in(5); }
  [[nodiscard]] timestamp now() const { return pool_.schedd.now; }

  [[nodiscard]] std::string access_point() const { return pod_ ? pod_->pod().access_point() : ""; }
  [[nodiscard]] std::string other_access_point() const { return access_point().empty() ? "other" : ""; }

  void step() {
    ++steps;
    const auto move = chance_.below(has_faults_ ? 40 : 32);
    pool_.pass_time(move == 39 ? 200 * one_second : one_second / 4);
    if (move < 20 && !calls_.empty()) {
      const auto chosen = calls_.begin() + static_cast<std::ptrdiff_t>(chance_.below(calls_.size()));
      const auto work = std::move(*chosen);
      calls_.erase(chosen);
      if (auto rest = work.next(); rest.next) calls_.push_back(std::move(rest));
    } else if (move < 26) {
      begin_query();
    } else if (move < 32) {
      pool_.advance();
      if (pod_ && !fails()) begin_read(false);
      if (pod_ && has_two_access_points_ && fails())
        dispatch(event::rerouted{{other_access_point(), chance_.one_in(2)}});
    } else if (move < 36) {
      pool_.upset();
    } else if (move < 38) {
      crash_and_restart();
    } else if (move == 38 && gets_deleted_ && chance_.one_in(2)) {
      ask_for_delete();
    }
    check();
  }

  // What must hold.

  void check() {
    const auto is_live = [](const pool::job& each) {
      return each.ad.status != job_status::removed && each.ad.status != job_status::completed;
    };
    require(std::ranges::count_if(pool_.schedd.queue, is_live) <= 1, "the pod has two live jobs");
    require(!pool_.once || pool_.really.runs <= 1, "a Never pod has run twice");
    const bool can_mark_its_end = pool_.stages_out && (pool_.has_chirp || pool_.routed);
    require(!can_mark_its_end || pool_.really.finished_runs <= 1, "a finished container has run again");
    if (!pod_ || delete_is_asked_) return;

    const auto& pod = pod_->pod();
    const bool has_result = jobs::has_result(pod);
    const auto reported = pod.progress.failed ? pod.progress.failed->reason.str() : cat(static_cast<int>(has_result));
    require(!has_result || pod.progress.failed || pool_.really.has_ended, "a container's end was made up");
    const bool reads_as_success = has_result && !pod.progress.failed && jobs::containers_have_succeeded(pod);
    require(!reads_as_success || pool_.really.has_succeeded, "a failure reads as a success");
    if (pod.progress.failed && reported != last_reported_) {
      require(!evidence_was_there_, "a success reads as a failure, though the evidence exists");
      require(pool_.really.may_fail, "the pod has failed without cause: " + pod.progress.failed->message.str());
    }
    require(final_word_.empty() || final_word_ == reported, "the result has changed since its job was removed");
    last_reported_ = reported;
  }

  [[nodiscard]] bool is_at_rest() const {
    const bool is_done = gets_deleted_ ? delete_is_stored_ && !pod_ : pod_ && pod_->at() == jobs::stage::settled;
    return is_done && pool_.schedd.queue.empty() && !is_submitting_;
  }

  // The daemon around the machine.

  void dispatch(const jobs::any_event& incoming) {
    if (!pod_) return;
    for (const auto& next : pod_->step(incoming, now())) carry_out(next);
  }

  /// Whether the evidence was there counts as of the look, since nobody can know what came after.
  call answer(jobs::any_event incoming, bool came_after_the_look = false) {
    const bool evidence = pool_.has_evidence_of_success() && !came_after_the_look;
    return {[this, incoming = std::move(incoming), evidence] {
      evidence_was_there_ = evidence;
      dispatch(incoming);
      return call{};
    }};
  }

  void carry_out(const jobs::action& next) {
    switch (next.what) {
      case kind::save:
      case kind::flush: return calls_.push_back({[this, durably = next.what == kind::flush] { return save(durably); }});
      case kind::submit: return calls_.push_back({[this] { return begin_submit(); }});
      case kind::look_up: return calls_.push_back({[this] { return look_up(); }});
      case kind::watch_journal: return begin_read(false);
      case kind::read_journal: return begin_read(true);
      case kind::fetch_journal: return calls_.push_back({[this, job = next.job] { return fetch(job); }});
      case kind::remove: return begin_removal(next.job, next.how);
      case kind::refuse: throw violation("a pod that was accepted is dropped");
      case kind::forget:
        pod_.reset();
        if (delete_is_stored_) saved_.reset();
        return;
      case kind::shorten_grace:
      case kind::resize:
      case kind::defer:
      case kind::release:
      case kind::publish:
      case kind::query: return;
    }
  }

  call save(bool durably) {
    if (!pod_) return {};
    if (fails()) {
      if (durably) dispatch(event::flush_failed{"the disk is full"});
      return {[this, durably] { return save(durably); }};
    }
    saved_ = pod_->pod();
    const bool is_a_move = pod_->at() == jobs::stage::storing;
    const bool skips_it = planted_ == (is_a_move ? defect::move_is_not_flushed : defect::result_is_not_flushed);
    if (durably && !skips_it) flushed_ = saved_;
    return durably ? answer(event::flushed{pod_->revision()}) : call{};
  }

  void ask_for_delete() {
    delete_is_asked_ = pool_.really.may_fail = true;
    dispatch(event::deleted{chance_.one_in(2) ? std::optional(0) : std::nullopt});
    calls_.push_back({[this] {
      delete_is_stored_ = true;
      return call{};
    }});
  }

  /// A loss of power also takes what was saved but not flushed.
  void crash_and_restart() {
    ++crashes;
    calls_.clear();
    is_submitting_ = is_querying_ = is_reading_ = waits_for_read_ = history_is_asked_ = false;
    fetched_before_the_evidence_ = false;
    read_until_ = 0;
    if (chance_.one_in(2)) saved_ = flushed_;
    if (chance_.one_in(12)) pool_.replace_data_directory();
    pod_.reset();
    const bool overlooks_pod = planted_ == defect::unreadable_pods_are_none && fails();
    const bool overlooks_delete = planted_ == defect::unreadable_deletions_are_none && fails();
    if (saved_ && !overlooks_pod) pod_ = jobs::job_fsm::loaded(*saved_, delete_is_stored_ && !overlooks_delete);
    last_reported_ = pod_ && pod_->pod().progress.failed ? pod_->pod().progress.failed->reason : "";
    if (delete_is_asked_ && !delete_is_stored_) ask_for_delete();
  }

  call begin_submit() {
    if (!pod_ || !pod_->wants_a_job()) return {};
    pod_->accept();
    dispatch(event::submit_began{});
    is_submitting_ = true;
    return {[this, route = pod_->pod().current_route()] { return submit(route.access_point, route.spooled); }};
  }

  call end_submit(jobs::submit_outcome outcome, std::string job = {}) {
    return {[this, outcome, job = std::move(job)] {
      is_submitting_ = false;
      dispatch(event::submit_ended{outcome, job, "no", 1, ++ticks_});
      return call{};
    }};
  }

  call submit(const std::string& where, bool spooled) {
    using enum jobs::submit_outcome;
    if (forbids_streams_ && !spooled) return end_submit(refused);
    if (fails()) return end_submit(chance_.one_in(2) ? over_limit : unreached);
    if (fails()) return end_submit(planted_ == defect::refused_credential_refuses_the_job ? refused : unknown);
    auto& made = pool_.schedd.submit("u", spooled);
    made.access_point = where;
    made.stages_out = pool_.stages_out && planted_ != defect::completed_job_leaves_by_itself;
    made.promised = has_factory_ && !spooled;
    return {[this, id = made.ad.id, spooled] {
      auto* job = pool_.schedd.find(id);
      if (spooled && (job == nullptr || !job->ad.awaits_input() || fails())) return end_submit(unknown);
      if (spooled) simulated_schedd::finish_spooling(*job);
      if (!fails()) return end_submit(submitted, id);
      if (planted_ == defect::broken_submit_never_reached_the_queue) return end_submit(unreached);
      // A schedd that dies as it answers may sound like one that refuses.
      pool_.really.may_fail = pool_.really.may_fail || forbids_streams_ || ++false_refusals_ > 1;
      return end_submit(chance_.one_in(2) ? refused : unknown);
    }};
  }

  void begin_query() {
    const bool is_held_up = planted_ == defect::slow_history_holds_up_queries && history_is_asked_;
    if (is_held_up || std::exchange(is_querying_, true)) return;
    const auto where = has_two_access_points_ && chance_.one_in(4) ? other_access_point() : access_point();
    calls_.push_back({[this, where, began = ++ticks_] { return query(where, began); }});
  }

  call query(const std::string& where, jobs::tick began) {
    const bool breaks_off = fails();
    const bool is_complete = !breaks_off || planted_ == defect::query_as_another_user_is_complete;
    std::vector<jobs::job_ad> ads;
    for (const auto& each : pool_.schedd.queue) {
      if (each.access_point == where && !each.promised && (!breaks_off || chance_.one_in(2)))
        ads.push_back(pool_.ad_of(each));
    }
    return {[this, where, began, is_complete, ads = std::move(ads), evidence = pool_.has_evidence_of_success()] {
      const auto is_the_pods = [&] { return pod_ && access_point() == where; };
      if (is_the_pods()) evidence_was_there_ = evidence;
      for (const auto& ad : ads) {
        const auto how = is_the_pods() ? std::nullopt : jobs::next_removal_of_unwanted(ad, now());
        if (how) begin_removal(ad.id, *how);
        if (is_the_pods()) dispatch(event::job_seen{&ad, began});
      }
      if (is_the_pods()) dispatch(event::query_ended{began, is_complete});
      is_querying_ = false;
      return call{};
    }};
  }

  void begin_removal(const std::string& id, jobs::removal how) {
    const bool is_the_last_word =
        pod_ && !delete_is_asked_ && jobs::has_result(pod_->pod()) && id == pod_->pod().progress.job;
    calls_.push_back({[this, id, how, is_the_last_word] {
      const auto* job = pool_.schedd.find(id);
      if (job == nullptr || fails()) return call{};
      const auto& really = pool_.really;
      const bool is_delivering = pool_.stages_out && pool_.exits_with_zero() && !really.has_succeeded;
      const bool has_work_left = !really.has_ended || is_delivering;
      const bool is_healthy =
          !really.may_fail && has_work_left && !job->ad.awaits_input() && job->ad.status != job_status::removed;
      if (!pool_.schedd.remove(id, how, jobs::remover::daemon)) return call{};
      require(!is_healthy, "a healthy job was removed");
      if (is_the_last_word) final_word_ = last_reported_;
      return call{};
    }});
  }

  call look_up() {
    history_is_asked_ = true;
    if (history_hangs_) return {};
    const bool cannot_tell =
        fails() || (planted_ == defect::history_that_is_off_cannot_tell && !pool_.schedd.keeps_history);
    event::looked_up found{.had_factories = has_factory_ && !pool_.schedd.queue.empty()};
    found.may_yet_appear =
        planted_ != defect::promised_job_is_lost && std::ranges::any_of(pool_.schedd.queue, &pool::job::promised);
    return {[this, cannot_tell, found]() mutable {
      history_is_asked_ = false;
      if (!pod_) return call{};
      const auto& known = pod_->pod().progress.job;
      for (const auto& each : pool_.schedd.search_history("u")) {
        if (each.access_point != access_point()) continue;
        if (!found.job && (known.empty() || known == each.ad.id)) found.job = pool_.ad_of(each);
      }
      if (cannot_tell) found = {.error_message = "no answer"};
      found.at = ++ticks_;
      return answer(found);
    }};
  }

  /// Reads are made one at a time, so their answers come in order.
  void begin_read(bool is_awaited) {
    waits_for_read_ = waits_for_read_ || is_awaited;
    if (!std::exchange(is_reading_, true)) calls_.push_back({[this] { return read(); }});
  }

  call read() {
    const bool is_awaited = std::exchange(waits_for_read_, false);
    const bool is_unreadable = fails();
    const bool is_withheld = planted_ == defect::journal_is_read_after_the_verdict && is_awaited;
    std::vector<journal::snapshot> found;
    for (; !is_unreadable && !is_withheld && read_until_ < pool_.streamed.size(); ++read_until_) {
      const auto& state = pool_.streamed[read_until_];
      if (!found.empty() && found.back().at.attempt == state.at.attempt) found.pop_back();
      found.push_back(state);
    }
    const auto* const error_message =
        is_unreadable && planted_ != defect::unreadable_journal_is_empty ? "cannot read" : "";
    const bool fetch_was_early = is_awaited && std::exchange(fetched_before_the_evidence_, false);
    const auto reason = is_awaited ? answer(event::journal_collected{found, error_message}, fetch_was_early)
                                   : answer(event::journal_grew{found, error_message});
    return {[this, reason] {
      reason.next();
      is_reading_ = false;
      if (waits_for_read_) begin_read(true);
      return call{};
    }};
  }

  call fetch(const std::string& id) {
    const auto* job = pool_.schedd.find(id);
    const bool is_refused = fails();
    if (is_refused && planted_ != defect::refused_fetch_finds_no_journal)
      return answer(event::journal_collected{.error_message = "refused"});
    const bool brings_nothing = is_refused || job == nullptr;
    for (const auto& state : brings_nothing ? std::vector<journal::snapshot>() : job->spool) {
      if (pool_.streamed.empty() || state.at > pool_.streamed.back().at) pool_.streamed.push_back(state);
    }
    fetched_before_the_evidence_ = !pool_.has_evidence_of_success();
    begin_read(true);
    return {};
  }

  dice chance_;
  defect planted_;
  pool pool_{chance_};
  jobs::pod_spec spec_;
  bool has_two_access_points_ = false;
  bool has_factory_ = false;
  bool forbids_streams_ = false;
  bool gets_deleted_ = false;
  bool history_hangs_ = false;
  bool has_faults_ = true;

  std::optional<jobs::record> saved_;
  std::optional<jobs::record> flushed_;
  bool delete_is_asked_ = false;
  bool delete_is_stored_ = false;

  std::optional<jobs::job_fsm> pod_;
  std::vector<call> calls_;
  jobs::tick ticks_ = 0;
  std::size_t read_until_ = 0;
  bool is_submitting_ = false;
  bool is_querying_ = false;
  bool is_reading_ = false;
  bool waits_for_read_ = false;
  bool history_is_asked_ = false;

  int false_refusals_ = 0;
  bool evidence_was_there_ = false;
  bool fetched_before_the_evidence_ = false;
  std::string last_reported_;
  std::string final_word_;
};

}  // namespace simulation
