#pragma once

#include <random>

#include "support/simulated_schedd.hpp"

namespace simulation {

using namespace interlink;
using jobs::job_status;

class dice {
 public:
  explicit dice(std::uint64_t seed) : source_(seed) {}
  std::size_t below(std::size_t bound) { return source_() % bound; }
  bool one_in(std::size_t odds) { return below(odds) == 0; }

 private:
  std::mt19937_64 source_;
};

/// What really happened to the pod, which the daemon has to work out.
struct truth {
  int runs = 0;
  bool has_ended = false;      // its container has exited by itself
  bool has_succeeded = false;  // and its output has arrived
  bool has_failed = false;     // before any success; the first result stands, even if HTCondor runs the job again
  int finished_runs = 0;
  bool may_fail = false;  // something has happened for which it may be failed
};

/// A schedd, a machine and the runner of one pod's jobs.
class pool {
 public:
  using job = simulated_schedd::job;

  explicit pool(dice& chance) : chance_(&chance) {
    once = chance.one_in(2);
    exit_code_ = once && chance.one_in(3) ? 7 : 0;
    schedd.keeps_history = !chance.one_in(4);
    routed = chance.one_in(8);
    has_chirp = !routed && !chance.one_in(6);
    stages_out = chance.one_in(3);
  }

  simulated_schedd schedd;
  bool once;  // restartPolicy: Never
  bool routed;
  bool has_chirp;
  bool stages_out;
  truth really;
  std::vector<journal::snapshot> streamed;  // the journal in the data directory

  [[nodiscard]] bool exits_with_zero() const { return exit_code_ == 0; }

  /// As a query shows it. A router mirrors little of its copy, and late.
  jobs::job_ad ad_of(const job& each) {
    auto ad = each.ad;
    ad.as_of = schedd.now;
    if (!routed || each.ad.attempts == 0) return ad;
    if (ad.status == job_status::running && chance_->one_in(4)) ad.status = job_status::idle;
    ad.routed = true;
    ad.attempts = 0;
    ad.marked = false;
    return ad;
  }

  /// Whether the daemon could learn that the pod has succeeded.
  [[nodiscard]] bool has_evidence_of_success() const {
    const auto shows_it = [this](const journal::snapshot& state) {
      return state.done && (!stages_out || state.output == journal::delivery::arrived);
    };
    const auto has_it = [&](const job& each) {
      const bool exit_code_counts = each.spooled ? stages_out : !streamed.empty();
      return std::ranges::any_of(each.spool, shows_it) || (exit_code_counts && each.ad.exit_code == 0);
    };
    return really.has_succeeded && !really.has_failed &&
           (std::ranges::any_of(streamed, shows_it) || std::ranges::any_of(schedd.queue, has_it));
  }

  /// One thing happens, as on a good day.
  void advance() {
    const bool is_gone = !running_.empty() && schedd.find(running_) == nullptr;
    if (is_gone) running_.clear();
    if (chance_->one_in(2)) schedd.sweep();
    for (auto& each : schedd.queue) {
      if (advance(each)) return;
    }
  }

  /// One thing goes wrong.
  void upset() {
    if (schedd.queue.empty() || schedd.queue.back().promised) return;
    auto& each = schedd.queue.back();
    const bool is_running = each.ad.status == job_status::running;
    const bool is_alive = is_running || each.ad.status == job_status::idle;
    const auto what = chance_->below(12);
    if (each.ad.awaits_input()) {
      // The schedd dies, or gives up on the transfer.
      if (each.ad.staged) stuck_ = each.ad.id;
      if (!each.ad.staged && what == 0) schedd.remove(each.ad.id, jobs::removal::plain, jobs::remover::failed_spooling);
    } else if (what < 6 && is_running) {
      leave_machine(each, what < 4);
      schedd.enter(each, job_status::idle);
    } else if (what < 8 && is_running) {
      ++each.ad.attempts;  // a schedd that restarts and reconnects
    } else if (what < 10 && is_alive) {
      schedd.hold(each, 26, "the site lifts this by itself");
      if (once && really.runs > 0 && !really.has_ended) really.may_fail = true;
      if (stages_out && really.has_ended) really.may_fail = true;
    } else if (what == 10 && is_alive) {
      schedd.hold(each, 47, "it has run for too long");
      really.may_fail = true;
    } else if (what == 11 && is_alive) {
      schedd.remove(each.ad.id, jobs::removal::plain, jobs::remover::someone_else);
      really.may_fail = true;
    }
  }

  /// A copy takes the data directory's place. A running job's shadow goes on writing into the file that it has open.
  void replace_data_directory() {
    const auto* const running = schedd.find(running_);
    if (running == nullptr || running->spooled) return;
    stream_is_lost_ = true;
    // Without the journal, only an exit code of 0 that reaches the daemon tells of a success.
    really.may_fail = true;
  }

  void pass_time(timestamp time) {
    schedd.now += time;
    for (const auto& each : schedd.queue) {
      const bool is_held = each.ad.status == job_status::held && !each.ad.awaits_input();
      if (is_held && schedd.now >= each.ad.entered + (600 * one_second)) really.may_fail = true;
    }
  }

 private:
  enum class runner : std::uint8_t { pulling, running, uploading, ended, delivered };

  bool advance(job& each) {
    if (std::exchange(each.promised, false)) return true;
    const auto status = each.ad.status;
    if (each.ad.on_machine && status != job_status::running) {
      leave_machine(each, true);
    } else if (status == job_status::held) {
      const bool is_released =
          each.ad.hold_code == 26 || (each.ad.awaits_input() && each.ad.staged && stuck_ != each.ad.id);
      if (is_released) schedd.release(each);
      return is_released;
    } else if (status == job_status::idle && running_.empty()) {
      start(each);
    } else if (status == job_status::running) {
      run(each);
    } else {
      return false;
    }
    return true;
  }

  void start(job& each) {
    schedd.start(each);
    running_ = each.ad.id;
    sandbox_ = each.spool;
    stream_is_lost_ = false;
    state_ = {.at = {.attempt = each.ad.attempts}};
    const bool declines = each.ad.marked || (once && !has_chirp && !routed && each.ad.attempts > 1);
    stage_ = declines ? runner::ended : runner::pulling;
    if (declines) really.may_fail = really.may_fail || !really.has_ended;
    state_.interrupted = declines;
    if (!declines) state_.containers = {{.runs = 1}};
    publish(each, !declines);
  }

  void run(job& each) {
    const bool can_mark = has_chirp || routed;
    const bool uploads = stages_out && exit_code_ == 0;
    if (stage_ == runner::pulling) {
      ++really.runs;
      each.ad.marked = once && can_mark;
      state_.containers[0] = {.now = journal::phase::running, .runs = 1, .started = schedd.now};
      publish(each, true);
    } else if (stage_ == runner::running) {
      ++really.finished_runs;
      really.has_ended = true;
      if (!stages_out) really.has_succeeded = exit_code_ == 0;
      if (uploads && can_mark) each.ad.marked = true;
      state_.done = !uploads;
      end_container(each, {.code = exit_code_});
      if (!uploads) stage_ = runner::uploading;
    } else if (stage_ == runner::uploading) {
      upload(each);
    } else if (stage_ == runner::ended) {
      each.spool = sandbox_;
    } else {
      finish(each);
    }
    stage_ = static_cast<runner>(std::to_underlying(stage_) + 1);
  }

  void upload(job& each) {
    const auto luck = chance_->below(5);
    if (luck == 0) {
      state_.failure = "there is no output";
      state_.failure_reason = journal::stage_out_failed;
      if (!really.has_succeeded) really.has_failed = true;
      really.may_fail = true;
    } else if (luck < 3) {
      state_.output = journal::delivery::arrived;
      really.has_succeeded = true;
    } else {
      state_.output = journal::delivery::left_to_htcondor;
    }
    state_.done = true;
    publish(each, true);
  }

  void finish(job& each) {
    running_.clear();
    const bool uploads = state_.output == journal::delivery::left_to_htcondor;
    if (uploads && chance_->one_in(3)) {
      really.may_fail = true;
      each.ad.on_machine = false;
      each.ad.exit_code.reset();
      return schedd.hold(each, 12, "the server refused the upload");
    }
    if (uploads) really.has_succeeded = true;
    schedd.complete(each, state_.done && state_.failure.empty() ? exit_code_ : 125);
  }

  void end_container(job& each, const journal::termination& end) {
    state_.containers[0].now = journal::phase::terminated;
    state_.containers[0].ended = end;
    state_.interrupted = end.interrupted;
    publish(each, true);
  }

  /// A container that is stopped answers with exit 0, which is no success.
  void leave_machine(job& each, bool gracefully) {
    if (gracefully && stage_ < runner::uploading) end_container(each, {.interrupted = true});
    if (gracefully && stage_ == runner::uploading) {
      state_.interrupted = true;
      publish(each, true);
    }
    if (gracefully) each.spool = sandbox_;
    const bool result_is_kept = state_.done && (gracefully || !each.spooled || stage_ == runner::delivered);
    if (once && really.runs > 0 && !result_is_kept) really.may_fail = true;
    const bool output_is_safe = result_is_kept && state_.output == journal::delivery::arrived;
    if (stages_out && really.has_ended && !output_is_safe) really.may_fail = true;
    each.ad.on_machine = false;
    running_.clear();
  }

  void publish(job& each, bool through_chirp) {
    ++state_.at.sequence;
    if (each.spooled) sandbox_.push_back(state_);
    if (!each.spooled && !stream_is_lost_) streamed.push_back(state_);
    if (each.spooled && has_chirp && through_chirp) each.ad.state_attribute = journal::to_attribute(state_);
  }

  dice* chance_;
  int exit_code_;
  std::string running_;
  std::string stuck_;
  bool stream_is_lost_ = false;
  runner stage_ = runner::pulling;
  journal::snapshot state_;
  std::vector<journal::snapshot> sandbox_;
};

}  // namespace simulation
