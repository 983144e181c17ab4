#include "runner/pod/container_run.hpp"

#include "common/io/system.hpp"
#include "common/util/stored.hpp"
#include "runner/htcondor/cgroup.hpp"
#include "runner/lifecycle/backoff.hpp"

namespace interlink::runner {
namespace {

using shim::event;
using shim::report;
using shim::start_request;

constexpr int start_error_code = 128;
constexpr int killed_code = 128 + SIGKILL;
constexpr duration launch_limit = 10min;
constexpr duration kill_limit = 10s;
/// How long a failed pull shows as ErrImagePull, before it shows as ImagePullBackOff.
constexpr duration error_shown_for = 6s;
/// How long someone who is attached can hold the container's output up.
constexpr duration listener_patience = 5s;
constexpr std::size_t log_chunk = 32 << 10;
// The kubelet's limits for termination messages.
constexpr std::size_t pod_message_budget = 12 << 10;
constexpr std::size_t fallback_bytes = 2048;
constexpr int fallback_lines = 80;

journal::termination start_error(const error& cause, std::string reason = "StartError") {
  return {.code = start_error_code, .reason = std::move(reason), .message = one_line(cause.message, 800)};
}

std::string last_lines(const std::string& text, int lines) {
  auto start = text.size() - (text.ends_with('\n') ? 1 : 0);
  for (; lines > 0 && start != 0 && start != std::string::npos; --lines) start = text.rfind('\n', start - 1);
  return lines == 0 ? text.substr(start + 1) : text;
}

}  // namespace

container_run::container_run(pod_facilities& pod, std::uint32_t index, std::uint32_t number, observer watcher)
    : pod_(&pod),
      spec_(&pod.self->plan.containers.at(index)),
      index_(index),
      number_(number),
      watcher_(std::move(watcher)),
      directory_(pod.self->work(cat("run-", index))),
      stop_signal_(image::signal_number(spec_->stop_signal)) {}

task<run_end> container_run::run() {
  // Each run starts from the image. The last one's layer goes now, so that its exit was not kept waiting.
  result<> fresh;
  if (io::exists(directory_)) co_await io::offload([&] { fresh = io::remove_tree(directory_); });
  if (fresh) fresh = io::make_directories(directory_);
  if (!fresh) co_return run_end{start_error(fresh.error())};

  const auto kills_before = oom_kills();
  auto finished = co_await (spec_->image.empty() ? run_on_host() : run_contained());
  auto& end = finished.termination;
  const bool killed_by_another = end.code == killed_code && !killed_ && end.reason.empty();
  if (killed_by_another && oom_kills() > kills_before) {
    auto output = std::move(end.output);
    end = killed_for_memory(true);
    end.output = std::move(output);
  }
  if (killed_for_pod_memory_ && end.code == killed_code) {
    const auto limit_mib = pod_->self->plan.memory_limit / k8s::mebibyte;
    end.reason = "OOMKilled";
    end.message = cat("OOMKilled: the pod used more than its memory limit of ", limit_mib, "Mi");
  }
  end.log_size = log_size_;
  if (spec_->logs_as_message && end.output.empty() && end.code != 0) end.output = last_lines(log_end_, fallback_lines);
  keep_end(end.output, pod_message_budget / pod_->self->plan.containers.size());
  co_return finished;
}

task<run_end> container_run::run_on_host() {
  auto start = base_order(*pod_->self, *spec_);
  start.env.emplace("INTERLINK_VOLUMES", pod_->self->work("volumes"));
  if (start.termination_path.starts_with("/dev/")) start.termination_path.clear();
  if (!spec_->script.empty()) {
    const auto script = directory_ + "/script";
    if (const auto written = io::write_file(script, spec_->script, 0700); !written)
      co_return run_end{start_error(written.error())};
    if (start.command.empty() && !spec_->script.starts_with("#!"))
      start.command = {io::find_program("bash").value_or("sh")};
    start.command.push_back(script);
  }
  if (const auto allowed = co_await pod_->permission(); !allowed)
    co_return run_end{start_error(allowed.error()), run_end::blame::pod};
  pod_->has_started_any = true;
  const io::command shim{.arguments = {io::own_program(), "shim"}, .directory = pod_->self->directory};
  const auto end = co_await follow_shim(shim, std::move(start));
  co_return run_end{end ? *end : start_error(end.error())};
}

/// Stops waiting for the image if the run is killed. The fetch goes on alone, and ends with the runner.
task<result<local_image>> container_run::try_image() {
  const auto found = std::make_shared<std::optional<result<local_image>>>();
  io::spawn([](std::shared_ptr<container_run> self, auto out) -> task<> {
    const image_store::progress tell = [self](std::string message) {
      if (!self->killed_) self->watcher_.pulling(std::move(message));
    };
    *out = co_await self->pod_->images.get(self->spec_, self->pod_->runtime, self->pod_->shared.has_namespaces, tell);
    self->changed_.notify_all();
  }(shared_from_this(), found));
  while (!*found && !killed_) co_await changed_.wait_until();
  co_return found->value_or(fail("stopped while its image was being fetched"));
}

task<result<local_image>> container_run::await_image() {
  const std::chrono::seconds limit(pod_->self->plan.pull_timeout > 0 ? pod_->self->plan.pull_timeout : 900);
  auto tried_login = pod_->images.login_of(*spec_);
  const auto has_new_login = [&] { return pod_->images.login_of(*spec_) != tried_login; };
  auto found = co_await try_image();
  const auto give_up = steady_now() + limit;
  lifecycle::backoff waits;
  waits.next(0);
  while (!found && !killed_) {
    const bool may_not_pull = found.error().kind == fault::not_found;
    if (!may_not_pull && found.error().kind != fault::unavailable) break;
    const auto why = one_line(found.error().message, 800);
    if (steady_now() >= give_up) {
      co_return fail(cat("gave up after ", limit.count(), " s (Job.ImagePullTimeoutSeconds): ", why), fault::timed_out);
    }
    const duration wait(waits.next(0));
    const auto next_try = std::min(steady_now() + wait, give_up);
    watcher_.preparing(may_not_pull ? "ErrImageNeverPull" : "ErrImagePull", why);
    if (!has_new_login()) co_await changed_.wait_until(std::min(steady_now() + error_shown_for, next_try));
    if (!may_not_pull && !killed_) watcher_.preparing("ImagePullBackOff", cat("back-off ", wait / 1s, "s: ", why));
    while (!killed_ && !has_new_login() && steady_now() < next_try) co_await changed_.wait_until(next_try);
    tried_login = pod_->images.login_of(*spec_);
    if (!killed_) found = co_await try_image();
  }
  co_return found;
}

task<run_end> container_run::run_contained() {
  const auto found = co_await await_image();
  if (!found) {
    const bool timed_out = found.error().kind == fault::timed_out;
    co_return run_end{start_error(found.error(), "ErrImagePull"),
                      timed_out ? run_end::blame::pod : run_end::blame::container};
  }
  if (spec_->stop_signal.empty()) stop_signal_ = image::signal_number(found->settings.stop_signal);
  auto prepared = prepare_launch(*pod_->self, pod_->shared, *spec_, *found, directory_);
  if (!prepared) co_return run_end{start_error(prepared.error())};
  if (const auto allowed = co_await pod_->permission(); !allowed)
    co_return run_end{start_error(allowed.error()), run_end::blame::pod};
  co_return co_await run_in_best_mode(std::move(*prepared));
}

task<run_end> container_run::run_in_best_mode(contained_launch prepared) {
  auto& launch = prepared.launch;
  auto modes = launch_modes(pod_->shared.has_namespaces, launch.read_only_root);
  if (const auto known = pod_->working_modes.find(spec_->image); known != pod_->working_modes.end()) {
    const auto first = std::ranges::find(modes, known->second);
    if (first != modes.end()) modes.erase(modes.begin(), first);
  }
  std::string first_failure;
  for (const auto mode : modes) {
    launch.mode = mode;
    // A failed try may have left a layer of another kind.
    for (const auto* part : {"/upper", "/work"}) (void)io::remove_tree(directory_ + part);
    claim_directories(launch, prepared.start.working_dir);
    prepared.start.lower_layer = mode.writable == layer::own ? lower_layer_of(launch) : "";
    mode_notices_ = notices_for(mode, launch.read_only_root);
    if (!first_failure.empty())
      mode_notices_.push_back("the usual way to start failed: " + one_line(first_failure, 200));

    const auto call = runtime_command(*pod_->self, pod_->runtime, exec_arguments(launch, io::own_program()));
    const auto end = co_await follow_shim(call, prepared.start);
    if (end && lacks_protection_) co_return run_end{*end, run_end::blame::protection};
    if (end && !launch.read_only_root) pod_->working_modes[spec_->image] = mode;
    if (end) co_return run_end{*end};
    if (first_failure.empty()) first_failure = end.error().message;
    if (killed_) break;
  }
  const auto failure = start_error({cat("the runtime could not start ", spec_->image, ": ", first_failure)});
  if (killed_) co_return run_end{failure};
  const auto trial = co_await try_runtime(pod_->self, pod_->runtime, "");
  co_return run_end{failure, trial ? run_end::blame::container : run_end::blame::machine};
}

task<result<journal::termination>> container_run::follow_shim(io::command launch, start_request start) {
  auto link = io::make_socket_pair();
  auto output = io::make_pipe();
  auto errors = io::make_pipe();
  if (killed_) co_return fail("it was stopped");
  if (!link || !output || !errors) co_return fail("no file descriptors are left");
  // The shim must outlive this process for a moment, to kill what it has started.
  launch.orphan_signal = 0;
  launch.network = pod_->shared.network.get();
  auto process = io::child::start(launch, {link->reader.get(), output->writer.get(), errors->writer.get()});
  if (!process) co_return std::unexpected(process.error());
  for (auto* theirs : {&link->reader, &output->writer, &errors->writer}) *theirs = io::file();

  link_ = io::stream(std::move(link->writer));
  link_.accept_descriptors();
  const std::array pipes{io::stream(std::move(output->reader)), io::stream(std::move(errors->reader))};
  complaints_.clear();
  open_pipes_ = 2;
  io::spawn(copy_log(shared_from_this(), pipes[0]));
  io::spawn(keep_complaints(shared_from_this(), pipes[1]));
  link_.close_at(steady_now() + launch_limit);
  co_await link_.write(stored::encode(start) + "\n");
  const auto last = co_await take_reports();
  link_.close();
  changed_.notify_all();

  // After its last report the shim has killed everything, and the runtime need not be waited for.
  const auto code = co_await process->wait_until(steady_now() + (last ? 0s : 2s));
  if (!last) process->signal_group(SIGKILL);
  if (last)
    io::spawn([](io::child leaving) -> task<> {
      co_await leaving.wait_until(steady_now() + kill_limit);
    }(std::move(*process)));
  if (last) pipes[1].close();
  input_.close();
  for (const auto& each : {pipes[0], pipes[1], terminal_}) each.close_at(steady_now() + kill_limit);
  while (open_pipes_ > 0) co_await changed_.wait_until();

  if (last) co_return to_ending(*last);
  if (!started_)
    co_return fail(complaints_.empty() ? cat("it exited with code ", code.value_or(killed_code)) : complaints_);
  co_return journal::termination{.code = killed_code,
                                 .message = killed_ ? "" : "the container's first process was killed"};
}

/// Returns the report of the main process's end, if one comes.
task<std::optional<report>> container_run::take_reports() {
  for (;;) {
    const auto line = co_await link_.read_line(1 << 17);
    if (!line) co_return std::nullopt;
    auto heard = stored::decode<report>(*line);
    if (!heard) continue;
    lacks_protection_ = heard->what == event::unprotected;
    if (!lacks_protection_) pod_->has_started_any = true;
    if (heard->id != 0) {
      take_answer(std::move(*heard));
    } else if (heard->what != event::started) {
      co_return std::move(*heard);
    } else if (!std::exchange(started_, true) && !killed_) {
      take_start(std::move(*heard));
    }
  }
}

void container_run::take_start(report heard) {
  link_.close_at(instant::max());
  measured_at_ = steady_now();
  if (spec_->console) {
    const auto streams = take_streams();
    input_ = streams.input;
    terminal_ = streams.output;
    ++open_pipes_;
    io::spawn(copy_log(shared_from_this(), terminal_));
  }
  heard.notices.insert(heard.notices.end(), mode_notices_.begin(), mode_notices_.end());
  watcher_.started(heard.notices);
}

journal::termination container_run::to_ending(const report& last) const {
  if (last.what == event::not_started)
    return {.code = start_error_code,
            .reason = "StartError",
            .message = "the command could not be started",
            .output = last.text};
  if (last.what == event::misconfigured || last.what == event::unprotected)
    return start_error({last.text}, "CreateContainerConfigError");
  auto end = last.what == event::exited ? journal::termination{.code = last.code} : killed_for_memory(false);
  end.output = last.text;
  return end;
}

journal::termination container_run::killed_for_memory(bool by_kernel) const {
  const auto limit_mib = spec_->memory_limit / k8s::mebibyte;
  const auto slot_mib = pod_->self->slot_memory_mib;
  const auto own_limit = cat("its memory limit of ", limit_mib, "Mi");
  auto message = "OOMKilled: the container used more than " + own_limit;
  if (by_kernel) {
    message = cat("OOMKilled: the kernel killed the container when the job used more than its slot's ", slot_mib, "Mi");
    message += limit_mib > 0 ? ", with " + own_limit : "; it has no memory limit, so the pod's requests size the slot";
  }
  return {.code = killed_code, .reason = "OOMKilled", .message = std::move(message)};
}

task<> container_run::copy_log(std::shared_ptr<container_run> self, io::stream output) {
  for (;;) {
    co_await self->pod_->journal->room();
    auto bytes = co_await output.read(log_chunk);
    if (bytes.empty()) break;
    if (self->spec_->logs_as_message) keep_end(self->log_end_ += bytes, fallback_bytes);
    const auto offset = std::exchange(self->log_size_, self->log_size_ + bytes.size());
    self->pod_->journal->add_log(self->index_, self->number_, offset, bytes);
    if (!self->listeners_.empty()) co_await self->tell_listeners(std::move(bytes));
  }
  --self->open_pipes_;
  self->changed_.notify_all();
}

task<> container_run::keep_complaints(std::shared_ptr<container_run> self, io::stream errors) {
  for (;;) {
    const auto bytes = co_await errors.read();
    if (bytes.empty()) break;
    keep_end(self->complaints_ += bytes, 600);
  }
  --self->open_pipes_;
  self->changed_.notify_all();
}

task<> container_run::tell_listeners(std::string bytes) {
  for (const auto& each : std::vector(listeners_)) {
    const bool keeps_up = co_await each->send(link::channel::output, bytes, steady_now() + listener_patience);
    if (!keeps_up) each->close();
  }
}

task<> container_run::attach(link::stream_ptr listener) {
  listeners_.push_back(listener);
  while (listener->is_open() && open_pipes_ > 0) co_await changed_.wait_until(steady_now() + 1s);
  std::erase(listeners_, listener);
}

void container_run::send_stop_signal() { send({.signal = stop_signal_}); }

void container_run::kill_for_pod_memory() {
  killed_for_pod_memory_ = true;
  kill();
}

void container_run::kill() {
  killed_ = true;
  changed_.notify_all();
  if (started_) send({.signal = SIGKILL});
  link_.close_at(steady_now() + (started_ ? kill_limit : 0s));
}

}  // namespace interlink::runner
