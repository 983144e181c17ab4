#pragma once

#include "common/journal/state.hpp"
#include "common/plan/plan.hpp"
#include "runner/lifecycle/backoff.hpp"

namespace interlink::lifecycle {

enum class action_type : std::uint8_t { launch, post_start, start_probes, pre_stop, stop_probes, signal, kill };

/// What is to be done to the container with that index in the plan.
struct action {
  action_type type;
  std::size_t container;
  bool operator==(const action&) const = default;
};

/// The kubelet's decisions for one pod: order, restarts, hooks and termination. It does no IO and reads no clock.
/// Tell it what happened to the current run of a container, then call `advance` and carry out the actions.
/// Every launch must be answered by `exited`, which also ends that run's probes and hooks.
class pod_fsm {
 public:
  explicit pod_fsm(const plan::pod_plan& plan);

  /// The plan has gained an ephemeral container. One that `has_run` in an earlier attempt is not started.
  void add_container(bool has_run);
  /// The container has another image, or a resize that takes a restart. It starts again whatever its restart policy.
  void replace(std::size_t index, timestamp now);
  /// Why the first container has not been launched.
  void wait_for_sandbox(const std::string& message);
  /// What a launch is busy with, or waits for. It is no restart, however long it takes.
  void preparing(std::size_t index, std::string reason, std::string message);
  /// The same, for a launch that fetches or unpacks the image.
  void pulling(std::size_t index, std::string message);
  /// Which image the launch has taken from the plan.
  void image_chosen(std::size_t index, std::string_view edited_image);
  void submounts_protected(std::size_t index) { states_[index].protects_submounts = true; }
  void image_found(std::size_t index, std::string_view id) { states_[index].image_id = id; }
  /// The container can never start, so the pod ends whatever its restart policy. `exited` must follow.
  void abandon(std::size_t index, timestamp now);
  void started(std::size_t index, bool daemon_probes, timestamp now);
  /// Only the code, the reason if it is special, the texts and the log size are read from `end`.
  void exited(std::size_t index, journal::termination end, timestamp now);
  void post_start_done(std::size_t index, const std::optional<std::string>& failure, std::string output, timestamp now);
  void pre_stop_done(std::size_t index);
  void probed(std::size_t index, journal::probe_results probe_results);
  void probe_failed(std::size_t index, k8s::probe_kind kind, std::string_view failure, std::string output,
                    timestamp now);
  /// HTCondor is stopping the job, or the pod has been deleted with a longer grace period than the plan's.
  void interrupt(timestamp now, std::optional<int> grace_period = {});
  /// The pod is over a limit on its storage. It fails whatever its restart policy, with next to no grace period.
  void evict(std::string message, timestamp now);
  /// The grace period of what is stopping ends at `deadline`, unless it ends sooner.
  void shorten_grace(timestamp deadline, timestamp now);

  std::vector<action> advance(timestamp now);
  /// When `advance` has more to do even if nothing happens.
  [[nodiscard]] std::optional<timestamp> next_wake() const;

  [[nodiscard]] const std::vector<journal::container_state>& states() const { return states_; }
  [[nodiscard]] bool interrupted() const { return shutdown_ == cause::interrupted; }
  /// Nothing runs, and nothing will.
  [[nodiscard]] bool finished() const;
  /// The first failure's code, or 0. Sidecars and ephemeral containers do not count.
  [[nodiscard]] int exit_code() const;

 private:
  enum class stage : std::uint8_t { unstarted, launching, post_start, running, backing_off, finished };
  enum class cause : std::uint8_t { none, complete, init_failed, abandoned, deadline, evicted, interrupted };
  enum class stop_step : std::uint8_t { begin, hook, awaiting_turn, signalled, killed };

  /// A stop that is under way: the preStop hook, the stop signal, and at the deadline SIGKILL.
  struct stopping {
    timestamp deadline = 0;
    std::string failure;  // why, if that makes the run a failure
    std::string output;
    journal::failed_check check = journal::failed_check::none;
    stop_step step = stop_step::begin;
    timestamp signalled_at = 0;
  };

  /// What is kept of a container beside its published state.
  struct container {
    stage at = stage::unstarted;
    bool unblocks_next = false;  // it no longer holds up the containers after it
    bool is_action_due = false;  // the action that begins its stage is still to be given
    std::optional<stopping> stop;
    backoff restart_backoff;
    timestamp restart_at = 0;
    [[nodiscard]] bool live() const {
      return at == stage::launching || at == stage::post_start || at == stage::running;
    }
  };

  void begin_running(std::size_t index);
  void begin_stop(std::size_t index, int grace, timestamp now, std::string failure, std::string output = {},
                  journal::failed_check check = journal::failed_check::none);
  void shut_down(cause why, timestamp now, const std::string& message = {});
  void check_for_end(timestamp now);
  void blame_shutdown(journal::termination& end) const;
  void launch(std::size_t index, std::vector<action>& actions);
  void drive_stop(std::size_t index, timestamp now, std::vector<action>& actions);
  [[nodiscard]] bool restarts(std::size_t index, int code) const;
  [[nodiscard]] bool may_signal(std::size_t index) const;

  const plan::pod_plan* plan_;
  std::vector<journal::container_state> states_;
  std::vector<container> containers_;
  cause shutdown_ = cause::none;
  int shutdown_grace_;  // in seconds
  std::string eviction_message_;
};

}  // namespace interlink::lifecycle
