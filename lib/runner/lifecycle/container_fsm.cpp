#include "runner/lifecycle/container_fsm.hpp"

#include <csignal>

namespace interlink::lifecycle {
namespace {

using shim::response_type;

/// What containerd reports for a container that could not be started.
constexpr int start_error_code = 128;
constexpr int killed_code = 128 + SIGKILL;
constexpr std::size_t max_error_length = 800;
constexpr std::string_view stopped_during_pull = "stopped while its image was being fetched";
constexpr std::string_view stopped_before_start = "stopped before it had started";
/// How long a failed pull shows as ErrImagePull, before it shows as ImagePullBackOff.
constexpr duration pull_error_period = 6s;
constexpr duration min_config_delay = 1s;
constexpr duration max_config_delay = 10s;
constexpr std::string_view config_error_reason = "CreateContainerConfigError";
// The kubelet's limits for termination messages: of all of a pod's containers, and for FallbackToLogsOnError.
constexpr std::size_t max_pod_message_bytes = 12 << 10;
constexpr int max_fallback_lines = 80;

std::string last_lines(const std::string& text, int lines) {
  auto start = text.size() - (text.ends_with('\n') ? 1 : 0);
  for (; lines > 0 && start != 0 && start != std::string::npos; --lines) start = text.rfind('\n', start - 1);
  return lines == 0 ? text.substr(start + 1) : text;
}

/// A restart's first delay is zero, but a pull's is not.
backoff first_pull_backoff() {
  backoff delays;
  delays.next(0);
  return delays;
}

journal::termination start_error(std::string_view message, std::string reason) {
  return {.code = start_error_code, .reason = std::move(reason), .message = one_line(message, max_error_length)};
}

}  // namespace

container_fsm::container_fsm(const plan::pod_plan& plan, std::size_t index, std::int64_t slot_memory_mib)
    : plan_(&plan),
      spec_(plan.containers.at(index)),
      slot_memory_mib_(slot_memory_mib),
      pull_backoff_(first_pull_backoff()) {}

void container_fsm::fail_to_start(std::string_view message, blame blamed, std::string reason) {
  outcome_ = {start_error(message, std::move(reason)), blamed};
  step_ = run_step::done;
}

void container_fsm::fail_to_pull(std::string_view message, blame blamed) {
  fail_to_start(message, blamed, "ErrImagePull");
}

void container_fsm::directory_reset(const result<>& reset) {
  if (!reset) return fail_to_start(reset.error().message);
  if (is_killed_) return fail_to_start(stopped_before_start);
  step_ = run_step::configure;
}

void container_fsm::configured(plan::container spec, instant now) {
  if (step_ != run_step::configure) return;
  if (spec.image != spec_.image) {
    pull_deadline_.reset();
    pull_backoff_ = first_pull_backoff();
  }
  spec_ = std::move(spec);
  is_spec_outdated_ = false;
  if (spec_.config_error.empty()) {
    step_ = is_host_mode() ? run_step::prepare : run_step::pull;
    return;
  }
  step_ = run_step::back_off;
  config_delay_ = std::clamp(2 * config_delay_, min_config_delay, max_config_delay);
  retry_at_ = now + config_delay_;
  waiting_ = {std::string(config_error_reason), one_line(spec_.config_error, max_error_length)};
  publish_back_off_at_.reset();
}

void container_fsm::spec_changed() {
  is_spec_outdated_ = true;
  if (step_ == run_step::back_off) configure_again(false);
}

void container_fsm::configure_again(bool is_retry) {
  step_ = run_step::configure;
  is_retry_ = is_retry;
}

void container_fsm::resize(const plan::container& resized) {
  spec_.memory_limit = resized.memory_limit;
  spec_.millicpu_limit = resized.millicpu_limit;
}

void container_fsm::pulled(const result<>& pull, instant now) {
  if (step_ != run_step::pull) return;
  if (is_spec_outdated_) return configure_again(false);
  if (pull) {
    step_ = run_step::prepare;
    return;
  }
  const auto kind = pull.error().kind;
  const bool policy_is_never = kind == fault::not_found;
  const bool may_pass = policy_is_never || kind == fault::unavailable;
  if (!may_pass) return fail_to_pull(pull.error().message, kind == fault::timed_out ? blame::pod : blame::container);

  pull_error_ = one_line(pull.error().message, max_error_length);
  const auto timeout = plan::pull_timeout_of(*plan_);
  if (!pull_deadline_) pull_deadline_ = now + timeout;
  if (now >= *pull_deadline_) {
    const auto message = cat("gave up after ", timeout.count(), " s (Job.ImagePullTimeoutSeconds): ", pull_error_);
    return fail_to_pull(message, blame::pod);
  }
  step_ = run_step::back_off;
  pull_delay_ = duration(pull_backoff_.next(0));
  retry_at_ = std::min(now + pull_delay_, *pull_deadline_);
  waiting_ = {policy_is_never ? "ErrImageNeverPull" : "ErrImagePull", pull_error_};
  publish_back_off_at_.reset();
  if (!policy_is_never) publish_back_off_at_ = std::min(now + pull_error_period, retry_at_);
}

instant container_fsm::next_wake() const { return publish_back_off_at_.value_or(retry_at_); }

void container_fsm::advance(instant now, bool has_new_login) {
  if (step_ != run_step::back_off) return;
  const bool retries = has_new_login || now >= retry_at_;
  if (publish_back_off_at_ && (retries || now >= *publish_back_off_at_)) {
    publish_back_off_at_.reset();
    waiting_ = {"ImagePullBackOff", cat("back-off ", pull_delay_ / 1s, "s: ", pull_error_)};
  }
  if (retries) configure_again(true);
}

void container_fsm::prepared(result<std::vector<launch_mode>> modes) {
  if (!modes) return fail_to_start(modes.error().message);
  modes_ = std::move(*modes);
  step_ = run_step::mark_job;
}

void container_fsm::job_marked(const result<>& mark) {
  if (!mark) return fail_to_start(mark.error().message, blame::pod);
  if (is_killed_) return launch_failed("it was stopped");
  step_ = run_step::launch;
}

bool container_fsm::started() {
  const bool is_first = !std::exchange(has_started_, true);
  return is_first && !is_killed_;
}

strings container_fsm::mode_notices() const {
  if (is_host_mode()) return {};
  auto notices = notices_for(mode(), has_read_only_root());
  if (mode_index_ > 0) notices.push_back("the usual way to start failed: " + one_line(first_launch_error_, 200));
  return notices;
}

void container_fsm::launch_failed(const std::string& message) {
  if (is_host_mode()) return fail_to_start(message);
  if (mode_index_ == 0) first_launch_error_ = message;
  const bool has_another_mode = mode_index_ + 1 < modes_.size();
  if (has_another_mode && !is_killed_) {
    ++mode_index_;
    return;
  }
  fail_to_start(cat("the runtime could not start ", spec_.image, ": ", first_launch_error_));
  if (!is_killed_) step_ = run_step::check_runtime;
}

void container_fsm::runtime_checked(bool works) {
  if (!works) outcome_.blamed = blame::machine;
  step_ = run_step::done;
}

void container_fsm::launch_ended(const launch_end& end) {
  const bool is_oom_in_own_cgroup = end.own_cgroups_oom != oom_cause::none;
  const bool shim_came_up = has_started_ || end.response || is_oom_in_own_cgroup;
  if (!shim_came_up) return launch_failed(end.runtime_error);
  step_ = run_step::done;
  auto& termination = outcome_.termination = termination_of(end);

  const bool was_sigkilled = termination.code == killed_code;
  const bool is_unexplained = !is_killed_ && termination.reason.empty();
  if (was_sigkilled && exceeded_pod_memory_) {
    termination.reason = "OOMKilled";
    termination.message =
        cat("OOMKilled: the pod used more than its memory limit of ", plan_->memory_limit / k8s::mebibyte, "Mi");
  } else if (is_oom_in_own_cgroup) {
    // The whole cgroup is killed, though a shell may see its child die and exit first.
    termination.code = killed_code;
    termination.reason = "OOMKilled";
    termination.message = oom_message(end.own_cgroups_oom);
  } else if (was_sigkilled && is_unexplained && end.kernel_oom_killed) {
    termination.reason = "OOMKilled";
    termination.message = oom_message(oom_cause::slot);
  }

  if (is_host_mode()) return;
  if (end.response && end.response->type == response_type::unprotected) {
    outcome_.blamed = blame::protection;
  } else if (!has_read_only_root()) {
    // A read-only root skips modes that other containers of the image may need.
    working_mode_ = mode();
  }
}

journal::termination container_fsm::termination_of(const launch_end& end) const {
  if (!end.response) {
    return {.code = killed_code, .message = is_killed_ ? "" : "the container's first process was killed"};
  }
  const auto& text = end.response->text;
  switch (end.response->type) {
    case response_type::not_started:
      return {.code = start_error_code,
              .reason = "StartError",
              .message = "the command could not be started",
              .output = text};
    case response_type::misconfigured:
    case response_type::unprotected: return start_error(text, std::string(config_error_reason));
    case response_type::out_of_memory:
      return {.code = killed_code, .reason = "OOMKilled", .message = oom_message(oom_cause::own_limit), .output = text};
    default: return {.code = end.response->code, .output = text};
  }
}

std::string container_fsm::oom_message(oom_cause cause) const {
  const auto limit_mib = spec_.memory_limit / k8s::mebibyte;
  const auto own_limit = cat("its memory limit of ", limit_mib, "Mi");
  if (cause == oom_cause::own_limit) return "OOMKilled: the container used more than " + own_limit;
  const auto message =
      cat("OOMKilled: the kernel killed the container when the job used more than its slot's ", slot_memory_mib_, "Mi");
  if (limit_mib > 0) return message + ", with " + own_limit;
  return message + "; it has no memory limit, so the pod's requests size the slot";
}

void container_fsm::kill(kill_cause cause) {
  is_killed_ = true;
  if (cause == kill_cause::pod_memory_limit) exceeded_pod_memory_ = true;
  if (step_ == run_step::pull) fail_to_pull(stopped_during_pull);
  if (step_ != run_step::back_off && step_ != run_step::configure) return;
  if (!spec_.config_error.empty())
    return fail_to_start(spec_.config_error, blame::container, std::string(config_error_reason));
  if (!pull_error_.empty()) return fail_to_pull(pull_error_);
  fail_to_start(stopped_before_start);
}

run_outcome container_fsm::outcome(const std::string& log_tail) const {
  auto outcome = outcome_;
  auto& end = outcome.termination;
  const bool falls_back_to_logs = spec_.logs_as_message && end.output.empty() && end.code != 0;
  if (falls_back_to_logs) end.output = last_lines(log_tail, max_fallback_lines);
  keep_end(end.output, max_pod_message_bytes / plan_->containers.size());
  return outcome;
}

}  // namespace interlink::lifecycle
