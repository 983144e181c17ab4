#include "runner/lifecycle/pod_fsm.hpp"

#include <csignal>

namespace interlink::lifecycle {
namespace {

using journal::phase;
using k8s::container_role;

/// As the kubelet's minimumGracePeriodInSeconds.
constexpr timestamp min_grace = 2 * one_second;
constexpr int stopped_code = 128 + SIGTERM;
constexpr int never_started_code = 128;

}  // namespace

pod_fsm::pod_fsm(const plan::pod_plan& plan)
    : plan_(&plan),
      states_(plan.containers.size()),
      containers_(plan.containers.size()),
      shutdown_grace_(plan.grace_period) {
  const bool initialises = !plan.containers.empty() && plan.containers.front().role != container_role::main;
  for (auto& state : states_) state.reason = initialises ? "PodInitializing" : "ContainerCreating";
}

void pod_fsm::add_container(bool has_run) {
  const bool may_start = !has_run && shutdown_ == cause::none;
  containers_.push_back({.at = may_start ? stage::unstarted : stage::finished});
  states_.push_back({.reason = "ContainerCreating"});
}

void pod_fsm::replace(std::size_t index, timestamp now) {
  auto& self = containers_[index];
  if (self.at == stage::backing_off) {
    self.restart_backoff = {};
    self.restart_at = now;
  }
  const bool has_a_process = self.at == stage::post_start || self.at == stage::running;
  // A kubelet lets an init container finish with the image that it has.
  const bool runs_to_its_end = plan_->containers[index].role == container_role::init;
  if (has_a_process && !runs_to_its_end)
    begin_stop(index, plan_->grace_period, now, "", "", journal::failed_check::spec);
}

void pod_fsm::image_chosen(std::size_t index, std::string_view edited_image) {
  auto& state = states_[index];
  if (state.edited_image.str() != edited_image) state.image_id = {};
  state.edited_image = edited_image;
}

void pod_fsm::wait_for_sandbox(const std::string& message) {
  if (containers_.front().at != stage::unstarted) return;
  states_.front().reason = "ContainerCreating";
  states_.front().message = message;
}

void pod_fsm::preparing(std::size_t index, std::string reason, std::string message) {
  if (containers_[index].at != stage::launching) return;
  states_[index].reason = std::move(reason);
  states_[index].message = std::move(message);
  states_[index].pulling = false;
}

void pod_fsm::pulling(std::size_t index, std::string message) {
  preparing(index, "ContainerCreating", std::move(message));
  states_[index].pulling = containers_[index].at == stage::launching;
}

void pod_fsm::abandon(std::size_t index, timestamp now) {
  if (shutdown_ != cause::none) return;
  const auto why = cat("the container ", plan_->containers[index].name, " could not be started");
  // The others are stopped short, so their runs are failures however they exit.
  for (std::size_t other = 0; other < containers_.size(); ++other) {
    if (other != index && containers_[other].live())
      begin_stop(other, plan_->grace_period, now, "stopped because " + why);
  }
  shut_down(cause::abandoned, now, "not started because " + why);
}

void pod_fsm::started(std::size_t index, bool daemon_probes, timestamp now) {
  states_[index].started = now;
  states_[index].pulling = false;
  states_[index].daemon_probes = daemon_probes;
  if (containers_[index].stop) return;
  if (!plan_->containers[index].post_start) return begin_running(index);
  containers_[index].at = stage::post_start;
  containers_[index].is_action_due = true;
  states_[index].reason = "ContainerCreating";
  states_[index].message = "the postStart hook is running";
}

void pod_fsm::begin_running(std::size_t index) {
  const auto& spec = plan_->containers[index];
  auto& state = states_[index];
  containers_[index].at = stage::running;
  containers_[index].is_action_due = !spec.probes.empty() && !state.daemon_probes;
  state.now = phase::running;
  state.reason.clear();
  state.message.clear();
  const bool serves = spec.role == container_role::main || spec.role == container_role::sidecar;
  const bool ready = serves && !spec.probes.startup && !spec.probes.readiness;
  probed(index, {.started = !spec.probes.startup, .ready = ready, .was_ready = ready});
  if (spec.role == container_role::main) containers_[index].unblocks_next = true;
}

void pod_fsm::post_start_done(std::size_t index, const std::optional<std::string>& failure, std::string output,
                              timestamp now) {
  if (containers_[index].at != stage::post_start || containers_[index].stop) return;
  if (!failure) return begin_running(index);
  begin_stop(index, plan_->grace_period, now, "the postStart hook failed: " + *failure, std::move(output),
             journal::failed_check::post_start);
}

void pod_fsm::pre_stop_done(std::size_t index) {
  if (auto& stop = containers_[index].stop; stop && stop->step == stop_step::hook)
    stop->step = stop_step::awaiting_turn;
}

void pod_fsm::probed(std::size_t index, journal::probe_results probe_results) {
  if (containers_[index].at != stage::running) return;
  if (probe_results.started && plan_->containers[index].role == container_role::sidecar)
    containers_[index].unblocks_next = true;
  states_[index].probes = std::move(probe_results);
}

void pod_fsm::probe_failed(std::size_t index, k8s::probe_kind kind, std::string_view failure, std::string output,
                           timestamp now) {
  const auto& probe = plan_->containers[index].probes.of(kind);
  if (containers_[index].at != stage::running || containers_[index].stop || !probe) return;
  begin_stop(index, probe->grace_period.value_or(plan_->grace_period), now,
             cat("killed because its ", k8s::name_of(kind), " probe failed: ", failure), std::move(output),
             journal::failed_check::probe);
}

bool pod_fsm::restarts(std::size_t index, int code) const {
  const auto& spec = plan_->containers[index];
  if (shutdown_ != cause::none || spec.role == container_role::ephemeral) return false;
  if (spec.role == container_role::sidecar) return true;
  const bool has_initialised = spec.role == container_role::init && code == 0;
  if (has_initialised) return false;
  if (std::ranges::any_of(spec.restart_rules, [code](const auto& rule) { return rule.matches(code); })) return true;
  const auto policy = spec.restart.value_or(plan_->restart);
  return policy == k8s::restart_policy::always || (policy == k8s::restart_policy::on_failure && code != 0);
}

void pod_fsm::blame_shutdown(journal::termination& end) const {
  end.interrupted = shutdown_ == cause::interrupted;
  if (shutdown_ != cause::deadline && shutdown_ != cause::evicted) return;
  if (end.code == 0) end.code = stopped_code;
  end.stopped_for = journal::failed_check::none;
  if (shutdown_ == cause::evicted) {
    end.reason = "Evicted";
    end.message = eviction_message_;
    return;
  }
  const auto last_pull = end.reason == "ErrImagePull" ? "; " + end.message : "";
  end.reason = "DeadlineExceeded";
  end.message = "the pod was active for longer than its deadline (activeDeadlineSeconds)" + last_pull;
}

void pod_fsm::exited(std::size_t index, journal::termination end, timestamp now) {
  auto& self = containers_[index];
  auto& state = states_[index];
  const auto& spec = plan_->containers[index];
  if (self.stop && !self.stop->failure.empty()) {
    // A container that answers the stop signal with exit 0 has failed all the same.
    if (end.code == 0) end.code = stopped_code;
    end.message = self.stop->failure;
    end.stopped_for = self.stop->check;
    if (end.output.empty()) end.output = self.stop->output;
  }
  const bool is_replaced = self.stop && self.stop->check == journal::failed_check::spec && shutdown_ == cause::none;
  if (is_replaced) {
    end.stopped_for = journal::failed_check::spec;
    self.restart_backoff = {};
  }
  if (end.reason.empty()) end.reason = end.code == 0 ? "Completed" : "Error";
  end.started = state.started != 0 ? state.started : now;
  end.finished = now;
  blame_shutdown(end);
  self.stop.reset();
  self.is_action_due = false;
  self.unblocks_next =
      self.unblocks_next || spec.role == container_role::main || (spec.role == container_role::init && end.code == 0);
  state.probes.started = state.probes.ready = state.daemon_probes = false;

  const bool will_restart = is_replaced || restarts(index, end.code);
  const auto wait = will_restart ? self.restart_backoff.next(now - end.started) : 0;
  self.restart_at = now + wait;
  state.pulling = false;
  state.backs_off = wait > 0;
  if (will_restart) {
    self.at = stage::backing_off;
    state.now = phase::waiting;
    state.reason = "CrashLoopBackOff";
    state.message =
        cat("back-off ", wait / one_second, "s restarting failed container=", spec.name, " pod=", plan_->name);
  } else {
    self.at = stage::finished;
    state.now = phase::terminated;
    state.reason.clear();
    state.message.clear();
  }
  state.ended = std::move(end);
}

void pod_fsm::interrupt(timestamp now, std::optional<int> grace_period) {
  check_for_end(now);
  shutdown_grace_ = grace_period.value_or(plan_->grace_period);
  shut_down(cause::interrupted, now, "the job was stopped before this container started");
}

void pod_fsm::evict(std::string message, timestamp now) {
  check_for_end(now);
  if (shutdown_ != cause::none) return;
  eviction_message_ = std::move(message);
  shut_down(cause::evicted, now);
  shorten_grace(now + one_second, now);
}

void pod_fsm::shorten_grace(timestamp deadline, timestamp now) {
  for (auto& self : containers_) {
    if (!self.stop) continue;
    const auto earliest = self.stop->step == stop_step::signalled ? self.stop->signalled_at + min_grace : now;
    self.stop->deadline = std::min(self.stop->deadline, std::max(deadline, earliest));
  }
}

void pod_fsm::begin_stop(std::size_t index, int grace, timestamp now, std::string failure, std::string output,
                         journal::failed_check check) {
  auto& stop = containers_[index].stop;
  const auto deadline = now + (grace * one_second);
  if (!stop)
    stop = stopping{.deadline = deadline, .failure = std::move(failure), .output = std::move(output), .check = check};
  if (stop->step != stop_step::signalled) stop->deadline = std::min(stop->deadline, deadline);
}

void pod_fsm::shut_down(cause why, timestamp now, const std::string& message) {
  if (shutdown_ != cause::none) return;
  shutdown_ = why;
  for (std::size_t index = 0; index < containers_.size(); ++index) {
    auto& state = states_[index];
    if (containers_[index].live()) begin_stop(index, shutdown_grace_, now, "");
    if (containers_[index].live() || containers_[index].at == stage::finished) continue;
    if (!state.ended) {
      state.ended = {
          .code = never_started_code, .reason = "NotStarted", .message = message, .started = now, .finished = now};
    }
    blame_shutdown(*state.ended);
    containers_[index].at = stage::finished;
    state.now = phase::terminated;
    state.backs_off = false;
    state.reason.clear();
    state.message.clear();
  }
}

void pod_fsm::check_for_end(timestamp now) {
  bool complete = true;
  for (std::size_t index = 0; index < containers_.size(); ++index) {
    const auto& spec = plan_->containers[index];
    const bool over = containers_[index].at == stage::finished;
    if (spec.role == container_role::init && over && !containers_[index].unblocks_next) {
      shut_down(cause::init_failed, now, cat("not started because the init container ", spec.name, " failed"));
    }
    complete = complete && (over || spec.role != container_role::main);
  }
  if (complete) shut_down(cause::complete, now);
  if (plan_->deadline != 0 && now >= plan_->deadline) shut_down(cause::deadline, now);
}

void pod_fsm::launch(std::size_t index, std::vector<action>& actions) {
  auto& state = states_[index];
  state = {.reason = "ContainerCreating",
           .runs = state.runs + 1,
           .previous = std::move(state.ended),
           .image_id = state.image_id,
           .edited_image = state.edited_image};
  containers_[index].at = stage::launching;
  actions.push_back({action_type::launch, index});
}

/// Sidecars outlast the other containers, and go in reverse order.
bool pod_fsm::may_signal(std::size_t index) const {
  if (shutdown_ == cause::none || plan_->containers[index].role != container_role::sidecar) return true;
  return std::ranges::none_of(std::span(containers_).subspan(index + 1), &container::live);
}

void pod_fsm::drive_stop(std::size_t index, timestamp now, std::vector<action>& actions) {
  auto& self = containers_[index];
  if (!self.stop) return;
  auto& stop = *self.stop;
  const bool late = now >= stop.deadline;
  const bool has_no_process = stop.step == stop_step::begin && self.at == stage::launching;
  const bool has_ignored_signal = stop.step == stop_step::signalled && late;
  if (has_no_process || has_ignored_signal) {
    stop.step = stop_step::killed;
    actions.push_back({action_type::kill, index});
  } else if (stop.step == stop_step::begin) {
    const bool hook = plan_->containers[index].pre_stop && !late;
    stop.step = hook ? stop_step::hook : stop_step::awaiting_turn;
    actions.push_back({action_type::stop_probes, index});
    if (hook) actions.push_back({action_type::pre_stop, index});
  }
  const bool hook_is_late = stop.step == stop_step::hook && late;
  const bool is_its_turn = stop.step == stop_step::awaiting_turn && (late || may_signal(index));
  if (hook_is_late || is_its_turn) {
    stop.step = stop_step::signalled;
    stop.signalled_at = now;
    stop.deadline = std::max(stop.deadline, now + min_grace);
    actions.push_back({action_type::signal, index});
  }
}

std::vector<action> pod_fsm::advance(timestamp now) {
  std::vector<action> actions;
  check_for_end(now);
  bool is_unblocked = true;  // nothing before this container holds it up
  for (std::size_t index = 0; index < containers_.size(); ++index) {
    auto& self = containers_[index];
    const auto& spec = plan_->containers[index];
    const bool may_begin = self.at == stage::unstarted && (is_unblocked || spec.role == container_role::ephemeral);
    const bool may_restart = self.at == stage::backing_off && now >= self.restart_at;
    if (may_begin || may_restart) launch(index, actions);
    if (std::exchange(self.is_action_due, false) && !self.stop) {
      actions.push_back({self.at == stage::post_start ? action_type::post_start : action_type::start_probes, index});
    }
    drive_stop(index, now, actions);
    is_unblocked = is_unblocked && (self.unblocks_next || (spec.role == container_role::main && !spec.post_start));
  }
  return actions;
}

std::optional<timestamp> pod_fsm::next_wake() const {
  std::optional<timestamp> wake;
  const auto consider = [&](timestamp time) { wake = std::min(wake.value_or(time), time); };
  if (shutdown_ == cause::none && plan_->deadline != 0) consider(plan_->deadline);
  for (const auto& self : containers_) {
    if (self.at == stage::backing_off) consider(self.restart_at);
    if (self.stop && self.stop->step != stop_step::killed) consider(self.stop->deadline);
  }
  return wake;
}

bool pod_fsm::finished() const {
  return std::ranges::all_of(containers_, [](const container& self) { return self.at == stage::finished; });
}

int pod_fsm::exit_code() const {
  if (interrupted()) return stopped_code;
  for (std::size_t index = 0; index < states_.size(); ++index) {
    const auto& end = states_[index].ended;
    const auto role = plan_->containers[index].role;
    const bool counts = role == container_role::main || role == container_role::init;
    if (counts && end && end->code != 0) return end->code;
  }
  return 0;
}

}  // namespace interlink::lifecycle
