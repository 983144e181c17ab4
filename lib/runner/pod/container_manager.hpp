#pragma once

#include "common/probe/prober.hpp"
#include "runner/lifecycle/pod_fsm.hpp"
#include "runner/network/port_report.hpp"
#include "runner/pod/container_run.hpp"

namespace interlink::runner {

struct running_container {
  std::shared_ptr<container_run> run;
  timestamp started = 0;
  std::size_t index = 0;  // in the plan
};

/// Carries out what `lifecycle::pod_fsm` decides: it starts and stops the containers' runs, their hooks and their
/// probes, and feeds the results back.
class container_manager {
 public:
  struct observer {
    /// `sync` is due.
    std::function<void()> changed;
    std::function<void(const strings&)> notices;
    /// No container has run, and this machine cannot start one.
    std::function<void(const std::string& message)> machine_failed;
  };

  container_manager(pod_context& pod, observer supervisor);

  /// Takes the actions that are due.
  void sync();
  /// When `sync` has more to do even if nothing happens.
  [[nodiscard]] instant next_wake() const;

  void wait_for_sandbox(const std::string& message) { fsm_.wait_for_sandbox(message); }
  void interrupt(std::optional<int> grace_period = {}) { fsm_.interrupt(now(), grace_period); }
  /// What is stopping gets at most `seconds` from `since`.
  void shorten_grace(timestamp since, int seconds) { fsm_.shorten_grace(since + (seconds * one_second), now()); }
  /// A probe that the daemon runs has failed.
  void kill_for_daemon(std::size_t index, const journal::kill_request& request);
  void evict(const std::string& message);
  /// See `container_run::notify_of_link`.
  void notify_of_link();
  /// See `lifecycle::pod_updates::apply`. The containers are then restarted, resized and added to match.
  void apply_update(const plan::pod_update& update, const std::string& resize_error);
  task<> stop_tasks();

  [[nodiscard]] const lifecycle::pod_fsm& fsm() const { return fsm_; }
  [[nodiscard]] std::vector<running_container> running() const;
  [[nodiscard]] probe::attempt_counts probe_attempts(std::size_t index) const;
  [[nodiscard]] const std::optional<journal::port_holders>& port_holders() const { return port_report_.holders(); }
  /// The time of day at the start, moved on by a clock that takes no steps.
  [[nodiscard]] timestamp now() const { return began_wall_ + (steady_now() - began_).count(); }

 private:
  /// A container's current run, if it has one.
  struct container {
    std::shared_ptr<container_run> run;
    std::unique_ptr<probe::prober> probes;
  };

  [[nodiscard]] instant to_instant(timestamp time) const { return began_ + duration(time - began_wall_); }
  void perform(const lifecycle::action& action);
  void launch(std::size_t index);
  task<> follow_run(std::size_t index);
  /// Restarts or resizes a running container, as the plan has it now.
  void follow_spec(std::size_t index);

  void start_hook(const lifecycle::action& action);
  task<> run_hook(lifecycle::action action, std::shared_ptr<container_run> run);
  void end_hook(const lifecycle::action& action, const container_run& run, const probe::outcome& outcome);

  [[nodiscard]] pod_network& network() const { return pod_->sandbox.network; }
  [[nodiscard]] bool is_probed_by_daemon(std::size_t index) const;
  void start_probes(std::size_t index);

  pod_context* pod_;
  const plan::pod_plan* plan_;
  observer observer_;
  instant began_ = steady_now();
  timestamp began_wall_ = wall_now();
  lifecycle::pod_fsm fsm_;
  std::map<std::size_t, probe::attempt_counts> probe_attempts_;  // by index
  std::vector<container> containers_;                            // in the plan's order
  port_report port_report_;
  io::task_group tasks_;
};

}  // namespace interlink::runner
