#pragma once

#include "common/journal/state.hpp"
#include "common/plan/plan.hpp"
#include "runner/lifecycle/backoff.hpp"
#include "runner/lifecycle/launch_mode.hpp"
#include "runner/shim/protocol.hpp"

namespace interlink::lifecycle {

/// What a run needs done next, with the call that answers it.
enum class run_step : std::uint8_t {
  reset_directory,  // `directory_reset`
  configure,        // `configured`: the container's spec as it is now. A kill ends it.
  pull,             // `pulled`. A kill ends it, so the pull must not be awaited past that.
  back_off,         // `advance`, at `next_wake` or when a login changes. A kill ends it too.
  prepare,          // `prepared`: mounts and files, or a host-mode container's script
  mark_job,         // `job_marked`: a pod that must run only once records that it is about to
  launch,           // `started` if the command starts, and then `launch_ended`
  check_runtime,    // `runtime_checked`: whether the runtime can start any container on this machine
  done,             // `outcome`
};

/// Whose fault the end of a run is.
enum class blame : std::uint8_t {
  container,   // the restart policy decides what follows
  pod,         // it can never start
  machine,     // no container can start here
  protection,  // this one cannot have a protection here that it asks for
};

/// How a run has ended, and whose fault that is.
struct run_outcome {
  journal::termination termination;
  blame blamed = blame::container;
};

/// The limit at which a container was killed for memory.
enum class oom_cause : std::uint8_t { none, own_limit, slot };

/// What is known of a launch once its shim has gone.
struct launch_end {
  std::optional<shim::response> response;       // the shim's last word on the main process
  std::string runtime_error;                    // why there is none
  bool kernel_oom_killed = false;               // the job's cgroup has counted an OOM kill meanwhile
  oom_cause own_cgroups_oom = oom_cause::none;  // in place of that, for a container with a cgroup of its own
};

/// A container's `state.waiting`.
struct waiting_state {
  std::string reason;
  std::string message;
};

enum class kill_cause : std::uint8_t { stop, pod_memory_limit };

/// The decisions for one run of one container, from the pull of its image to its exit. It does no IO and reads no
/// clock. Carry out `step`, answer with the call that the step names, and repeat. `kill` may come at any time.
class container_fsm {
 public:
  container_fsm(const plan::pod_plan& plan, std::size_t index, std::int64_t slot_memory_mib);

  [[nodiscard]] run_step step() const { return step_; }

  /// It does not change from the step `prepare` on, but for its limits.
  [[nodiscard]] const plan::container& spec() const { return spec_; }

  void directory_reset(const result<>& reset);
  /// A spec with a `config_error` is asked for again, for as long as that lasts.
  void configured(plan::container spec, instant now);
  /// The plan has another spec for the container. A run that is not prepared yet takes that.
  void spec_changed();
  void resize(const plan::container& resized);
  /// A pull that fails with `fault::unavailable` or `fault::not_found` is tried again until the plan's pull timeout.
  void pulled(const result<>& pull, instant now);
  /// A login that the last pull did not have is tried at once.
  void advance(instant now, bool has_new_login);
  /// A failure, or the modes to try, best first. A container in host mode has none.
  void prepared(result<std::vector<launch_mode>> modes);
  void job_marked(const result<>& mark);
  /// False if the run has been killed meanwhile, so that the start is not to be announced.
  bool started();
  void launch_ended(const launch_end& end);
  void runtime_checked(bool works);
  /// In the step `launch` the caller must also end the shim, and `launch_ended` must still follow.
  void kill(kill_cause cause = kill_cause::stop);

  /// For the step `configure`: whether a back-off has run out, so that the spec may be as old as that.
  [[nodiscard]] bool is_retry() const { return is_retry_; }
  /// For the step `back_off`.
  [[nodiscard]] const waiting_state& waiting() const { return waiting_; }
  [[nodiscard]] instant next_wake() const;
  /// For the step `launch` of a container with an image.
  [[nodiscard]] launch_mode mode() const { return modes_.at(mode_index_); }
  [[nodiscard]] strings mode_notices() const;
  /// The mode in which the shim came up, if later runs of the image should begin with it.
  [[nodiscard]] std::optional<launch_mode> working_mode() const { return working_mode_; }

  [[nodiscard]] bool has_started() const { return has_started_; }
  [[nodiscard]] bool is_killed() const { return is_killed_; }
  /// For the step `done`. `log_tail` is the end of the run's log.
  [[nodiscard]] run_outcome outcome(const std::string& log_tail) const;

 private:
  [[nodiscard]] bool is_host_mode() const { return spec_.image.empty(); }
  [[nodiscard]] bool has_read_only_root() const { return spec_.security && spec_.security->read_only_root; }
  void fail_to_start(std::string_view message, blame blamed = blame::container, std::string reason = "StartError");
  void fail_to_pull(std::string_view message, blame blamed = blame::container);
  void configure_again(bool is_retry);
  void launch_failed(const std::string& message);
  [[nodiscard]] journal::termination termination_of(const launch_end& end) const;
  [[nodiscard]] std::string oom_message(oom_cause cause) const;

  const plan::pod_plan* plan_;
  plan::container spec_;
  std::int64_t slot_memory_mib_;
  run_step step_ = run_step::reset_directory;
  bool has_started_ = false;
  bool is_killed_ = false;
  bool exceeded_pod_memory_ = false;
  bool is_retry_ = false;
  bool is_spec_outdated_ = false;
  run_outcome outcome_;

  duration config_delay_{};
  backoff pull_backoff_;
  std::optional<instant> pull_deadline_;  // counted from the first failure
  std::string pull_error_;
  duration pull_delay_{};
  instant retry_at_;
  std::optional<instant> publish_back_off_at_;  // when ErrImagePull turns into ImagePullBackOff
  waiting_state waiting_;

  std::vector<launch_mode> modes_;
  std::size_t mode_index_ = 0;
  std::string first_launch_error_;  // that of the best mode says the most
  std::optional<launch_mode> working_mode_;
};

}  // namespace interlink::lifecycle
