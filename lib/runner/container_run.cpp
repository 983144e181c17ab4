#include "runner/container_run.hpp"

#include "base/stored.hpp"
#include "os/system.hpp"

namespace interlink::runner {
namespace {

constexpr int start_error_code = 128;
constexpr int killed_code = 128 + SIGKILL;
constexpr duration launch_limit = 10min;
constexpr duration kill_limit = 10s;
constexpr std::size_t log_chunk = 32 << 10;
// The kubelet's limits for termination messages.
constexpr std::size_t pod_message_budget = 12 << 10;
constexpr std::size_t fallback_bytes = 2048;
constexpr int fallback_lines = 80;

journal::ending start_error(const error& cause, std::string reason = "StartError") {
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
      folder_(pod.self->work(cat("run-", index))),
      stop_signal_(signal_number(spec_->stop_signal)) {}

task<journal::ending> container_run::run() {
  // Each run starts from the image. The last one's layer goes now, so that its exit was not kept waiting.
  const auto fresh = os::remove_tree(folder_).and_then([&] { return os::make_folders(folder_); });
  if (!fresh) co_return start_error(fresh.error());
  auto end = co_await (spec_->image.empty() ? run_on_host() : run_contained());
  end.log_size = log_size_;
  if (spec_->logs_as_message && end.output.empty() && end.code != 0) end.output = last_lines(log_end_, fallback_lines);
  keep_end(end.output, pod_message_budget / pod_->self->plan.containers.size());
  co_return end;
}

start_order container_run::base_order() const {
  start_order start{.command = spec_->command,
                    .args = spec_->args,
                    .env = spec_->env,
                    .working_dir = spec_->working_dir,
                    .termination_path = spec_->termination_path,
                    .memory_limit = spec_->memory_limit};
  if (pod_->self->plan.interconnect && !pod_->self->hca_families.empty())
    start.env.emplace("NCCL_IB_HCA", pod_->self->hca_families);
  // HTCondor names the job's devices in these. The pod's own values would point at those of other jobs.
  for (const auto* name : {"CUDA_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", "GPU_DEVICE_ORDINAL",
                           "ZE_AFFINITY_MASK"}) {
    if (const auto devices = os::variable(name); !devices.empty() && !spec_->gpu_flag.empty())
      start.env[name] = devices;
  }
  return start;
}

task<journal::ending> container_run::run_on_host() {
  auto start = base_order();
  start.env.emplace("INTERLINK_VOLUMES", pod_->self->work("volumes"));
  if (start.termination_path.starts_with("/dev/")) start.termination_path.clear();
  if (!spec_->script.empty()) {
    const auto script = folder_ + "/script";
    if (const auto written = os::write_file(script, spec_->script, 0700); !written)
      co_return start_error(written.error());
    if (start.command.empty() && !spec_->script.starts_with("#!"))
      start.command = {os::find_program("bash").value_or("sh")};
    start.command.push_back(script);
  }
  const os::command shim{.arguments = {os::own_program(), "shim"}, .folder = pod_->self->folder};
  const auto end = co_await follow_shim(shim, std::move(start));
  co_return end ? *end : start_error(end.error());
}

/// Stops waiting for the image if the run is killed. The fetch goes on alone, and ends with the runner.
task<result<image>> container_run::find_image(std::string runtime) {
  const auto found = std::make_shared<std::optional<result<image>>>();
  os::spawn([](std::shared_ptr<container_run> self, std::string program, auto out) -> task<> {
    *out = co_await self->pod_->images.get(self->spec_->image, std::move(program), self->watcher_.preparing);
    self->changed_.notify_all();
  }(shared_from_this(), std::move(runtime), found));
  while (!*found && !killed_) co_await changed_.wait_until();
  co_return found->value_or(fail("stopped while its image was being fetched"));
}

task<journal::ending> container_run::run_contained() {
  const auto& self = *pod_->self;
  const auto runtime = find_runtime(self.plan.runtime);
  if (!runtime) co_return start_error(runtime.error());
  const auto found = co_await find_image(*runtime);
  if (!found) co_return start_error(found.error(), "ErrImagePull");
  const auto binds = resolve_mounts(self, *spec_);
  if (!binds) co_return start_error(binds.error());

  auto start = base_order();
  start.contained = true;
  start.gpus = !spec_->gpu_flag.empty();
  start.home = found->config.home;
  if (start.working_dir.empty()) start.working_dir = found->config.working_dir;
  if (spec_->stop_signal.empty()) stop_signal_ = signal_number(found->config.stop_signal);
  container_launch launch{
      .image = found->path, .folder = folder_, .binds = *binds, .options = self.plan.runtime_options};
  if (start.gpus) launch.options.push_back(spec_->gpu_flag);
  if (self.plan.interconnect && os::exists("/dev/infiniband"))
    launch.binds.push_back({"/dev/infiniband", "/dev/infiniband"});

  claim_folders(launch, start.working_dir);

  std::optional<error> first_failure;
  for (const auto writable : {layer::disk, layer::memory, layer::none}) {
    if (writable < pod_->best_layer || (killed_ && first_failure)) continue;
    launch.writable = writable;
    const auto end =
        co_await follow_shim(runtime_command(self, *runtime, exec_arguments(launch, os::own_program())), start);
    if (end) pod_->best_layer = writable;
    if (end) co_return *end;
    if (!first_failure) first_failure = end.error();
  }
  co_return start_error(
      {cat("the runtime could not start ", spec_->image, ": ", first_failure.value_or(error{}).message)});
}

task<result<journal::ending>> container_run::follow_shim(os::command launch, start_order start) {
  auto link = os::make_socket_pair();
  auto output = os::make_pipe();
  auto errors = os::make_pipe();
  if (killed_) co_return fail("it was stopped");
  if (!link || !output || !errors) co_return fail("no file descriptors are left");
  // The shim must outlive this process for a moment, to kill what it has started.
  launch.orphan_signal = 0;
  auto process = os::child::start(launch, {link->reader.get(), output->writer.get(), errors->writer.get()});
  if (!process) co_return std::unexpected(process.error());
  for (auto* theirs : {&link->reader, &output->writer, &errors->writer}) *theirs = os::file();

  link_ = os::stream(std::move(link->writer));
  const std::array pipes{os::stream(std::move(output->reader)), os::stream(std::move(errors->reader))};
  complaints_.clear();
  open_pipes_ = 2;
  os::spawn(copy_log(shared_from_this(), pipes[0]));
  os::spawn(keep_complaints(shared_from_this(), pipes[1]));
  link_.close_at(steady_now() + launch_limit);
  co_await link_.write(stored::encode(start) + "\n");
  const auto last = co_await take_reports();
  link_.close();
  changed_.notify_all();

  // After its last report the shim has killed everything, and the runtime need not be waited for.
  const auto code = co_await process->wait_until(steady_now() + (last ? 0s : 2s));
  if (!last) process->signal_group(SIGKILL);
  if (last)
    os::spawn([](os::child leaving) -> task<> {
      co_await leaving.wait_until(steady_now() + kill_limit);
    }(std::move(*process)));
  if (last) pipes[1].close();
  for (const auto& each : pipes) each.close_at(steady_now() + kill_limit);
  while (open_pipes_ > 0) co_await changed_.wait_until();

  if (last) co_return to_ending(*last);
  if (!started_)
    co_return fail(complaints_.empty() ? cat("it exited with code ", code.value_or(killed_code)) : complaints_);
  co_return journal::ending{.code = killed_code, .message = killed_ ? "" : "the container's first process was killed"};
}

/// Returns the report of the main process's end, if one comes.
task<std::optional<report>> container_run::take_reports() {
  for (;;) {
    const auto line = co_await link_.read_line(1 << 17);
    if (!line) co_return std::nullopt;
    auto heard = stored::decode<report>(*line);
    if (!heard) continue;
    if (heard->id != 0) {
      if (commands_.contains(heard->id)) commands_[heard->id] = std::move(*heard);
      changed_.notify_all();
    } else if (heard->what != news::started) {
      co_return std::move(*heard);
    } else if (!std::exchange(started_, true) && !killed_) {
      link_.close_at(instant::max());
      watcher_.started();
    }
  }
}

journal::ending container_run::to_ending(const report& last) const {
  if (last.what == news::not_started)
    return {.code = start_error_code,
            .reason = "StartError",
            .message = "the command could not be started",
            .output = last.text};
  if (last.what == news::exited) return {.code = last.code, .output = last.text};
  return {.code = killed_code,
          .reason = "OOMKilled",
          .message = cat("OOMKilled: the container used more than its memory limit of ",
                         spec_->memory_limit / kube::mebibyte, "Mi"),
          .output = last.text};
}

task<> container_run::copy_log(std::shared_ptr<container_run> self, os::stream output) {
  for (;;) {
    co_await self->pod_->journal->room();
    auto bytes = co_await output.read(log_chunk);
    if (bytes.empty()) break;
    if (self->spec_->logs_as_message) keep_end(self->log_end_ += bytes, fallback_bytes);
    const auto offset = std::exchange(self->log_size_, self->log_size_ + bytes.size());
    self->pod_->journal->add_log(self->index_, self->number_, offset, std::move(bytes));
  }
  --self->open_pipes_;
  self->changed_.notify_all();
}

task<> container_run::keep_complaints(std::shared_ptr<container_run> self, os::stream errors) {
  for (;;) {
    const auto bytes = co_await errors.read();
    if (bytes.empty()) break;
    keep_end(self->complaints_ += bytes, 600);
  }
  --self->open_pipes_;
  self->changed_.notify_all();
}

void container_run::send(const order& next) {
  // A shim that reads nothing has been frozen, and `kill` has a deadline of its own.
  if (unsent_.size() > 4 << 20) return;
  unsent_ += stored::encode(next) + "\n";
  if (!std::exchange(sending_, true)) os::spawn(send_queued(shared_from_this()));
}

task<> container_run::send_queued(std::shared_ptr<container_run> self) {
  while (!self->unsent_.empty()) co_await self->link_.write(std::exchange(self->unsent_, {}));
  self->sending_ = false;
}

task<probe::outcome> container_run::exec(strings command, instant deadline) {
  const auto self = shared_from_this();
  const auto id = ++last_id_;
  commands_[id].reset();
  send({.id = id, .command = std::move(command)});
  while (!commands_[id] && link_.is_open() && steady_now() < deadline) co_await changed_.wait_until(deadline);
  const auto answer = std::move(commands_.extract(id).mapped());
  if (!answer && !link_.is_open()) co_return probe::outcome{probe::grade::error, "the container has stopped"};
  if (!answer) {
    send({.id = id, .signal = SIGKILL});
    co_return probe::outcome{probe::grade::failure, "the command timed out"};
  }
  if (answer->what == news::exited && answer->code == 0) co_return probe::outcome{};
  co_return probe::outcome{probe::grade::failure,
                           answer->what == news::exited ? cat("the command exited with code ", answer->code)
                                                        : "the command could not be started",
                           one_line(answer->text, 400)};
}

void container_run::send_stop_signal() { send({.signal = stop_signal_}); }

void container_run::kill() {
  killed_ = true;
  changed_.notify_all();
  if (started_) send({.signal = SIGKILL});
  link_.close_at(steady_now() + (started_ ? kill_limit : 0s));
}

}  // namespace interlink::runner
