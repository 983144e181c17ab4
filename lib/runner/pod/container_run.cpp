#include "runner/pod/container_run.hpp"

#include <fcntl.h>

#include <algorithm>

#include "common/io/system.hpp"
#include "runner/htcondor/cgroup.hpp"
#include "runner/pod/output_tail.hpp"
#include "runner/volumes/file_variables.hpp"

namespace interlink::runner {
namespace {

using lifecycle::run_step;

/// A container then starts with what the runner knows, and is restarted if the update turns out to take that.
constexpr duration update_timeout = 5s;
constexpr duration launch_timeout = 10min;
constexpr duration kill_timeout = 10s;
/// For the exit code of a runtime whose shim has gone without a response.
constexpr duration runtime_exit_timeout = 2s;
constexpr std::size_t max_runtime_error = 600;

/// Gives the runtime time to clean up. Destroying it kills what is left.
task<> reap_runtime(io::child runtime) { co_await runtime.wait_until(steady_now() + kill_timeout); }

/// See `shim::start_request`. JSON may start with spaces.
bool send_before_start(const io::file& socket, io::file descriptor) {
  std::vector<io::file> descriptors;
  descriptors.push_back(std::move(descriptor));
  return io::send_with_descriptors(socket, " ", descriptors);
}

bool needs_image_of(const plan::container& spec, const plan::volume& volume) {
  return volume.is_pulled() && std::ranges::contains(spec.mounts, volume.name, &k8s::mount::volume);
}

}  // namespace

container_run::container_run(pod_context& pod, std::uint32_t index, std::uint32_t number, observer progress)
    : pod_(&pod),
      index_(index),
      is_restart_(number > 1),
      observer_(std::move(progress)),
      directory_(pod.self->work_path(cat("run-", index))),
      fsm_(pod.self->plan, index, pod.self->slot_memory_mib),
      stop_signal_(image::signal_number(spec().stop_signal)),
      shim_(std::make_shared<shim_client>(pod.run_tasks, io::stream())),
      log_(std::make_shared<container_log>(pod.run_tasks, pod.journal, index, number)) {}

task<lifecycle::run_outcome> container_run::run() {
  while (fsm_.step() != run_step::done) {
    switch (fsm_.step()) {
      case run_step::reset_directory: co_await reset_directory(); break;
      case run_step::configure: co_await configure(); break;
      case run_step::pull: co_await pull(); break;
      case run_step::back_off: co_await back_off(); break;
      case run_step::prepare: fsm_.prepared(prepare()); break;
      case run_step::mark_job: co_await mark_job(); break;
      case run_step::launch: co_await launch(); break;
      case run_step::check_runtime: co_await check_runtime(); break;
      case run_step::done: break;
    }
  }
  // Its mounts go now, though a session may hold the run for longer.
  prepared_.reset();
  if (const auto mode = fsm_.working_mode()) pod_->working_modes[spec().image] = *mode;
  auto outcome = fsm_.outcome(log_->tail());
  outcome.termination.log_size = log_->size();
  co_return outcome;
}

void container_run::kill(lifecycle::kill_cause cause) {
  fsm_.kill(cause);
  changed_.notify_all();
  if (fsm_.has_started()) {
    shim_->signal_main(SIGKILL);
    shim_->close_at(steady_now() + kill_timeout);
  } else {
    shim_->close_at(steady_now());
  }
}

/// Each run starts from the image. The last one's layer goes only now, so that its exit was not kept waiting.
task<> container_run::reset_directory() {
  result<> reset;
  if (io::exists(directory_)) co_await io::offload([&] { reset = io::remove_tree(directory_); });
  if (reset) reset = io::make_directories(directory_);
  fsm_.directory_reset(reset);
}

bool container_run::protects_submounts() const {
  const auto is_asked_for = [](k8s::recursive_read_only mode) { return mode != k8s::recursive_read_only::disabled; };
  return prepared_ && std::ranges::any_of(spec().mounts, is_asked_for, &k8s::mount::recursion) &&
         std::ranges::none_of(prepared_->start.mounts, is_asked_for, &shim::expected_mount::unmet_recursion);
}

void container_run::notify_spec_changed() {
  fsm_.spec_changed();
  changed_.notify_all();
}

void container_run::resize() {
  fsm_.resize(pod_->self->plan.containers.at(index_));
  // The kernel takes any limit that the API server does, and the next start sets them all anew.
  if (cgroup_) (void)cgroup_->set_limits(spec());
  shim_->resize(limits_after_resize(*pod_->self, spec()));
}

task<> container_run::configure() {
  const bool is_first = !std::exchange(has_been_configured_, true);
  const bool is_repeat = is_first ? is_restart_ : fsm_.is_retry();
  const bool follows_others = is_first && pod_->has_started_any;
  if (pod_->updates.should_ask(spec(), is_repeat, follows_others, wall_now())) co_await await_update();

  auto current = pod_->self->plan.containers.at(index_);
  if (current.config_error.empty()) {
    if (const auto filled = fill_in_file_variables(*pod_->self, current); !filled)
      current.config_error = filled.error().message;
  }
  observer_.image_chosen(current.edited_image);
  fsm_.configured(std::move(current), steady_now());
}

task<> container_run::await_update() {
  const auto request = pod_->updates.ask();
  observer_.asked_for_update();
  const auto deadline = steady_now() + update_timeout;
  while (pod_->updates.may_be_answered(request) && !is_killed() && steady_now() < deadline)
    co_await changed_.wait_until(deadline);
}

/// The fetch is a task of its own, so that a kill need not wait for it.
task<> container_run::pull() {
  tried_logins_ = current_logins();
  pod_->run_tasks.supervise("a pull", std::bind_front(fetch_image, shared_from_this()), never_restarted);
  while (fsm_.step() == run_step::pull) co_await changed_.wait_until();
}

task<> container_run::fetch_image(std::shared_ptr<container_run> self) {
  const image_store::progress on_progress = [self](std::string message) {
    if (!self->is_killed()) self->observer_.pulling(std::move(message));
  };
  const auto found = co_await self->get_images(on_progress);
  self->fsm_.pulled(found, steady_now());
  self->changed_.notify_all();
}

task<result<>> container_run::get_images(image_store::progress on_progress) {
  // The pod came with containers in host mode alone.
  if (pod_->runtime.empty()) {
    const auto runtime = find_runtime(pod_->self->plan.runtime);
    if (!runtime) co_return fail(runtime.error().message, fault::malformed);
    pod_->runtime = *runtime;
  }
  const bool may_mount = pod_->sandbox.namespaces.has_value();
  auto found = co_await pod_->images.get(plan::image_of(spec()), pod_->runtime, may_mount, on_progress);
  if (!found) co_return std::unexpected(found.error());
  image_ = std::move(*found);
  for (const auto& volume : pod_->self->plan.volumes) {
    if (is_killed() || !needs_image_of(spec(), volume)) continue;
    const auto directory = co_await pod_->images.get_volume(*volume.image, pod_->runtime, on_progress);
    if (!directory) co_return std::unexpected(directory.error());
    pulled_volumes_[volume.name] = *directory;
  }
  co_return result<>();
}

strings container_run::current_logins() const {
  auto all = pod_->images.logins_of(plan::image_of(spec()));
  for (const auto& volume : pod_->self->plan.volumes) {
    if (needs_image_of(spec(), volume))
      std::ranges::move(pod_->images.logins_of(*volume.image), std::back_inserter(all));
  }
  return all;
}

task<> container_run::back_off() {
  const auto has_new_login = [this] { return spec().config_error.empty() && current_logins() != tried_logins_; };
  observer_.waiting(fsm_.waiting());
  if (!has_new_login()) co_await changed_.wait_until(fsm_.next_wake());
  fsm_.advance(steady_now(), has_new_login());
  if (fsm_.step() == run_step::configure) observer_.waiting(fsm_.waiting());
}

result<std::vector<lifecycle::launch_mode>> container_run::prepare() {
  const bool is_host_mode = spec().image.empty();
  auto prepared = is_host_mode
                      ? prepare_host_launch(*pod_->self, pod_->sandbox, spec(), directory_)
                      : prepare_launch(*pod_->self, pod_->sandbox, spec(), image_, pulled_volumes_, directory_);
  if (!prepared) return std::unexpected(prepared.error());
  if (const auto chosen = choose_pid_namespace(*prepared); !chosen) return std::unexpected(chosen.error());
  prepared_ = std::move(*prepared);
  if (is_host_mode) return {};

  observer_.image_found(image_.id);
  if (spec().stop_signal.empty()) stop_signal_ = image::signal_number(image_.settings.stop_signal);
  std::optional<lifecycle::launch_mode> known;
  if (pod_->working_modes.contains(spec().image)) known = pod_->working_modes[spec().image];
  return lifecycle::launch_modes(pod_->sandbox.namespaces.has_value(), prepared_->launch.read_only_root, known);
}

result<> container_run::choose_pid_namespace(prepared_launch& prepared) const {
  const bool is_host_mode = spec().image.empty();
  // As under a kubelet, the pod's namespace comes before a target's.
  if (const auto& pods = pod_->sandbox.processes) {
    if (!is_host_mode) share_pid_namespace(prepared, {pods, &pods->descriptor});
    return {};
  }
  const auto& name = spec().process_target;
  if (name.empty()) return {};
  const auto target = pod_->pid_namespaces.find(name);
  if (target == pod_->pid_namespaces.end()) return fail(cat("the target container ", quote(name), " is not running"));
  if (target->second && !is_host_mode) {
    share_pid_namespace(prepared, target->second);
  } else {
    prepared.notices.push_back(cat("targetContainerName is not applied to ", quote(spec().name),
                                   ": it needs containers with images, and user and PID namespaces"));
  }
  return {};
}

task<> container_run::mark_job() {
  const auto mark = co_await pod_->job_ad.mark_once();
  if (mark && spec().image.empty()) pod_->has_started_any = true;
  fsm_.job_marked(mark);
}

task<> container_run::check_runtime() {
  const auto trial = co_await try_runtime(pod_->self, pod_->runtime, "");
  fsm_.runtime_checked(trial.has_value());
}

task<> container_run::launch() {
  const auto oom_kills_before = oom_kills();
  auto cgroup_procs = make_cgroup();
  auto end = co_await run_shim(shim_command(), std::move(cgroup_procs));
  const bool was_sigkilled = !end.response || end.response->code == 128 + SIGKILL;
  if (cgroup_) {
    end.own_cgroups_oom = cgroup_->oom_cause();
  } else {
    end.kernel_oom_killed = was_sigkilled && oom_kills() > oom_kills_before;
  }
  release_cgroup();
  fsm_.launch_ended(end);
}

io::file container_run::make_cgroup() {
  cgroup_error_.clear();
  const auto& pods = pod_->sandbox.cgroup;
  if (!pods) return {};
  const auto directory = cat(*pods, "/container-", spec().name, "-", ++pod_->cgroups_made);
  auto procs = container_cgroup::make(directory, *pod_->self, spec()).and_then([this](const auto& made) {
    cgroup_ = made;
    return made->open_procs();
  });
  if (!procs) {
    cgroup_error_ = procs.error().message;
    release_cgroup();
    return {};
  }
  pod_->run_tasks.supervise("a container's memory limit",
                            std::bind_front(container_cgroup::enforce_memory_limit, cgroup_), never_restarted);
  return std::move(*procs);
}

void container_run::release_cgroup() {
  if (cgroup_) pod_->run_tasks.spawn("the removal of a cgroup", container_cgroup::remove(std::exchange(cgroup_, {})));
}

/// Also readies the writable layer for the mode that is to be tried.
io::command container_run::shim_command() {
  if (spec().image.empty()) return {.arguments = {io::own_program(), "shim"}, .directory = pod_->self->directory};
  set_launch_mode(*prepared_, fsm_.mode());
  return runtime_command(*pod_->self, pod_->runtime, exec_arguments(prepared_->launch, io::own_program()));
}

task<lifecycle::launch_end> container_run::run_shim(io::command command, io::file cgroup_procs) {
  auto socket = io::make_socket_pair();
  auto output = io::make_pipe();
  auto errors = io::make_pipe();
  if (!socket || !output || !errors) co_return lifecycle::launch_end{.runtime_error = "no file descriptors are left"};
  // A shim that does not get the namespace says so.
  if (const auto& to_join = prepared_->pid_namespace)
    send_before_start(socket->writer, io::file(fcntl(to_join->get(), F_DUPFD_CLOEXEC, 0)));
  prepared_->start.has_cgroup = cgroup_procs && send_before_start(socket->writer, std::move(cgroup_procs));
  // The shim must outlive this process for a moment, to kill what it has started.
  command.orphan_signal = 0;
  command.network = pod_->sandbox.network.descriptor();
  auto runtime = io::child::start(command, {socket->reader.get(), output->writer.get(), errors->writer.get()});
  if (!runtime) co_return lifecycle::launch_end{.runtime_error = runtime.error().message};
  for (auto* childs_end : {&socket->reader, &output->writer, &errors->writer}) *childs_end = io::file();

  log_->add_source(io::stream(std::move(output->reader)));
  const io::stream runtime_stderr(std::move(errors->reader));
  const auto runtime_errors = std::make_shared<output_tail>();
  pod_->run_tasks.spawn("the runtime's errors", read_tail(runtime_stderr, max_runtime_error, runtime_errors));
  shim_ = std::make_shared<shim_client>(pod_->run_tasks, io::stream(std::move(socket->writer)));
  shim_->close_at(steady_now() + launch_timeout);
  shim_->start(prepared_->start);

  lifecycle::launch_end end;
  end.response = co_await follow_main_process();
  pod_->pid_namespaces.erase(spec().name);
  shim_->close();
  input_.close();
  if (end.response) {
    // Before its last response the shim has killed everything, so the runtime need not be waited for.
    pod_->run_tasks.spawn("the runtime's exit", reap_runtime(std::move(*runtime)));
    runtime_stderr.close();
  } else {
    const auto code = co_await runtime->wait_until(steady_now() + runtime_exit_timeout);
    runtime->signal_group(SIGKILL);
    runtime_stderr.close_at(steady_now() + kill_timeout);
    end.runtime_error = cat("it exited with code ", code.value_or(128 + SIGKILL));
  }
  co_await log_->drain(steady_now() + kill_timeout);
  while (!runtime_errors->is_complete) co_await runtime_errors->completed.wait_until();
  if (!runtime_errors->text.empty()) end.runtime_error = runtime_errors->text;
  co_return end;
}

task<std::optional<shim::response>> container_run::follow_main_process() {
  for (;;) {
    auto response = co_await shim_->next_main_response();
    if (!response) co_return std::nullopt;
    if (response->type != shim::response_type::unprotected) pod_->has_started_any = true;
    if (response->type != shim::response_type::started) co_return response;
    copied_bytes_ = response->copied_bytes;
    if (fsm_.started()) on_started(std::move(*response));
  }
}

void container_run::on_started(shim::response response) {
  shim_->close_at(instant::max());
  stats_ = container_stats(steady_now());
  if (spec().console) {
    const auto console = shim_->take_streams();
    input_ = console.input;
    log_->add_source(console.output);
  }
  auto pid_namespace = response.has_pid_namespace ? shim_->take_pid_namespace() : io::file();
  const bool can_be_joined = pid_namespace && pod_->sandbox.namespaces && fsm_.mode().pid_namespace;
  pod_->pid_namespaces[spec().name] = can_be_joined ? std::make_shared<io::file>(std::move(pid_namespace)) : nullptr;

  if (cgroup_ && !response.is_in_cgroup) {
    cgroup_error_ = "the container could not join it";
    release_cgroup();
  }

  auto& notices = response.notices;
  if (!cgroup_error_.empty()) notices.push_back(cat(quote(spec().name), " has no cgroup of its own: ", cgroup_error_));
  std::ranges::copy(fsm_.mode_notices(), std::back_inserter(notices));
  if (prepared_) std::ranges::copy(prepared_->notices, std::back_inserter(notices));
  observer_.started(notices);
}

task<std::optional<link::container_usage>> container_run::measure_usage(instant deadline) {
  const shim::request request{.measures_usage = true};
  auto response = cgroup_ ? cgroup_->measure() : std::nullopt;
  if (!response) response = co_await shim_->call(request, deadline);
  if (!response) co_return std::nullopt;
  co_return stats_.add_sample(*response, steady_now());
}

}  // namespace interlink::runner
