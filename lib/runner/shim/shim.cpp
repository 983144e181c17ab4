#include "runner/shim/shim.hpp"

#include <fcntl.h>
#include <poll.h>
#include <sched.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include <array>
#include <cstring>

#include "common/io/files.hpp"
#include "common/io/stream.hpp"
#include "common/io/system.hpp"
#include "common/util/stored.hpp"
#include "common/util/time.hpp"
#include "runner/shim/command.hpp"
#include "runner/shim/masks.hpp"
#include "runner/shim/memory.hpp"
#include "runner/shim/pid_namespace.hpp"
#include "runner/shim/process.hpp"
#include "runner/shim/setup.hpp"

namespace interlink::shim {
namespace {

constexpr std::size_t max_exec_output = 10 << 10;
constexpr std::size_t max_termination_message = 4096;
constexpr duration memory_period = 200ms;

std::string read_some(const io::file& source) {
  std::array<char, 16384> block;
  return {block.data(), static_cast<std::size_t>(std::max<ssize_t>(read(source.get(), block.data(), block.size()), 0))};
}

/// Takes one byte from the socket. Returns the descriptor that came with it, if one did.
io::file read_byte_with_descriptor(const io::file& socket, std::string& bytes) {
  char byte = 0;
  iovec chunk{&byte, 1};
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(int))> control{};
  msghdr message{.msg_iov = &chunk, .msg_iovlen = 1, .msg_control = control.data(), .msg_controllen = control.size()};
  if (recvmsg(socket.get(), &message, MSG_CMSG_CLOEXEC) != 1) return {};
  bytes += byte;
  const auto* const header = CMSG_FIRSTHDR(&message);
  int number = -1;
  if (header != nullptr && header->cmsg_type == SCM_RIGHTS) std::memcpy(&number, CMSG_DATA(header), sizeof number);
  return io::file(number);
}

/// By the kinds of failure that `setup` names.
response_type response_type_for(const error& failure) {
  if (failure.kind == fault::forbidden) return response_type::misconfigured;
  if (failure.kind == fault::unavailable) return response_type::unprotected;
  return response_type::not_started;
}

/// It has no event loop: it polls its socket, a signalfd and its commands' pipes.
class shim {
 public:
  int run() {
    while (auto descriptor = read_byte_with_descriptor(socket_, unread_)) received_.push_back(std::move(descriptor));
    while (!unread_.contains('\n')) {
      if (!receive()) return 1;
    }
    start_ = stored::decode<start_request>(take_line()).value_or(start_request{});
    setup container(start_);
    if (const auto rooted = container.make_root(); !rooted) {
      // With no response on the socket, the supervisor tries another kind of layer.
      (void)io::file(STDERR_FILENO).write(rooted.error().message);
      return 1;
    }
    if (start_.has_cgroup) join_cgroup();
    if (const auto started = start_main(container); !started) {
      respond({.type = response_type_for(started.error()), .text = started.error().message});
      return 0;
    }
    respond_with_start(container);
    cgroup_files_ = container.take_cgroup_files();
    for (handle_requests(); !end_ && wait(); handle_requests()) check_memory();
    // The end of a PID namespace's first process is the end of all in it.
    if (!start_.process_one) io::kill_descendants();
    if (start_.process_one && !main_has_ended_) kill(main_, SIGKILL);
    if (end_) {
      end_->text = termination_message();
      respond(*end_);
    }
    return 0;
  }

 private:
  /// A probe's, a hook's or a session's process.
  struct command {
    int pid = 0;
    io::file output;
    std::string captured;
    bool is_session = false;
  };

  bool respond(const response& message, const std::vector<io::file>& descriptors = {}) const {
    return io::send_with_descriptors(socket_, stored::encode(message) + "\n", descriptors);
  }

  /// This process joins too, or the container could leave its cgroup by tracing it. It keeps no way into any cgroup.
  void join_cgroup() { is_in_cgroup_ = take_last_descriptor().write("0"); }

  io::file take_last_descriptor() {
    if (received_.empty()) return {};
    auto last = std::move(received_.back());
    received_.pop_back();
    return last;
  }

  void respond_with_start(const setup& container) {
    auto descriptors = std::exchange(console_, {}).supervisor_ends;
    const bool has_pid_namespace = static_cast<bool>(main_namespace_);
    if (has_pid_namespace) descriptors.push_back(std::move(main_namespace_));
    respond({.type = response_type::started,
             .notices = container.notices(),
             .copied_bytes = container.copied_bytes(),
             .has_pid_namespace = has_pid_namespace,
             .is_in_cgroup = is_in_cgroup_},
            descriptors);
  }

  bool receive() {
    const auto more = read_some(socket_);
    unread_ += more;
    return !more.empty();
  }

  std::string take_line() {
    auto line = unread_.substr(0, unread_.find('\n'));
    unread_.erase(0, line.size() + 1);
    return line;
  }

  result<> start_main(setup& container) {
    sigset_t all;
    sigfillset(&all);
    sigprocmask(SIG_BLOCK, &all, nullptr);
    if (start_.joins_pid_namespace) {
      const auto joined = join_pid_namespace(take_last_descriptor(), socket_);
      if (!joined) return fail(joined.error().message, fault::unavailable);
    }
    signals_ = io::file(signalfd(-1, &all, SFD_CLOEXEC | SFD_NONBLOCK));
    // Programs open /proc/1/fd/1 and 2, or /dev/stderr as another user, to reach the log.
    dup2(STDOUT_FILENO, STDERR_FILENO);
    fchmod(STDOUT_FILENO, 0666);

    if (auto prepared = container.prepare(); !prepared) return prepared;
    environment_ = resolve_environment(start_, io::environment(), container.home());
    if (!start_.env.contains("PWD")) environment_["PWD"] = io::absolute(".");
    const auto argv = resolve_command(start_, start_.contained ? io::read_file(runscript_path).value_or("") : "");
    auto made = start_.has_console ? make_console(start_.terminal) : console();
    if (!made) return std::unexpected(made.error());
    console_ = std::move(*made);
    auto dropped = container.drop_privilege([this] { return fork_process_one(); });
    if (exec_error_) {
      // This is process 1, and `main_` is 0 in it.
      if (main_ == 0) become_main(dropped, argv);
      const auto exec_failure = read_some(exec_error_);
      if (dropped && !exec_failure.empty()) return fail(exec_failure);
    }
    if (!dropped || start_.process_one) return dropped;
    if (start_.contained) main_namespace_ = io::file(open("/proc/self/ns/pid", O_RDONLY | O_CLOEXEC));
    return start_process(argv, environment_, main_streams()).transform([this](int pid) { main_ = pid; });
  }

  [[nodiscard]] standard_streams main_streams() const {
    if (!start_.has_console) return {};
    return start_.terminal ? console_.streams() : standard_streams{.input = console_.streams().input};
  }

  /// Both processes return, and go on to give up the same privileges. Probes and hooks will join the new namespace.
  result<> fork_process_one() {
    constexpr std::string_view what = "the PID namespace that htcondor-job.vk.io/process-one needs";
    // This process will not be in the /proc that the child mounts.
    const io::file self(open("/proc/self", O_PATH | O_DIRECTORY | O_CLOEXEC));
    auto ends = io::make_pipe();
    if (!ends || unshare(CLONE_NEWPID | CLONE_NEWNS) != 0) return io::system_failure("make", what);
    main_ = fork();
    if (main_ < 0) return io::system_failure("enter", what);
    exec_error_ = std::move(main_ == 0 ? ends->writer : ends->reader);
    if (main_ == 0 && !mount_proc()) return io::system_failure("mount /proc for", what);
    if (main_ == 0) mask_proc(start_);
    if (main_ > 0) main_namespace_ = io::file(openat(self.get(), "ns/pid_for_children", O_RDONLY | O_CLOEXEC));
    return {};
  }

  [[noreturn]] void become_main(const result<>& prepared, const strings& argv) const {
    const auto failure = prepared ? become_process(argv, environment_, main_streams()) : prepared.error();
    (void)exec_error_.write(failure.message);
    _exit(127);
  }

  void handle_requests() {
    while (unread_.contains('\n')) {
      const auto next = stored::decode<request>(take_line()).value_or(request{});
      if (next.measures_usage) {
        respond_with_usage(next.id);
      } else if (next.measures_memory) {
        const auto held = memory_held_by(container_processes(start_.process_one), *next.measures_memory);
        respond({.id = next.id, .type = response_type::measured, .memory = held});
      } else if (next.resizes) {
        resize(*next.resizes);
      } else if (next.is_session) {
        start_session(next);
      } else if (!next.command.empty()) {
        start_command(next);
      } else if (next.id == main_process_id) {
        kill(main_, next.signal);
      } else if (commands_.contains(next.id)) {
        signal_command(commands_[next.id], next.signal);
      }
    }
  }

  void resize(const new_limits& limits) {
    start_.memory.limit = limits.memory;
    start_.memory.others_limits = limits.others_memory;
    cgroup_files_.update(limits.shown);
  }

  /// A session is signalled only when its caller has gone. What it leaves behind when it ends by itself lives on.
  void signal_command(const command& target, int number) const {
    if (target.is_session) return kill_session(target.pid, start_.process_one);
    kill(-target.pid, number);
  }

  void respond_with_usage(std::uint32_t id) const {
    const auto processes = container_processes(start_.process_one);
    respond({.id = id,
             .type = response_type::measured,
             .cpu_nanoseconds = cpu_nanoseconds(processes),
             .memory_bytes = memory_in_use(processes, start_.memory)});
  }

  void start_session(const request& next) {
    const auto made = make_console(next.terminal);
    const auto pid =
        made.and_then([&](const console& ends) { return start_process(next.command, environment_, ends.streams()); });
    if (!pid) {
      respond({.id = next.id, .type = response_type::not_started, .text = pid.error().message});
      return;
    }
    commands_[next.id] = {.pid = *pid, .is_session = true};
    respond({.id = next.id, .type = response_type::started}, made->supervisor_ends);
  }

  void start_command(const request& next) {
    auto output = io::make_pipe();
    const auto pid = output.and_then([&](io::pipe_ends& ends) {
      return start_process(next.command, environment_, {.output = ends.writer.get(), .errors = ends.writer.get()});
    });
    if (!pid) {
      respond({.id = next.id, .type = response_type::not_started, .text = pid.error().message});
      return;
    }
    fcntl(output->reader.get(), F_SETFL, O_NONBLOCK);
    commands_[next.id] = {.pid = *pid, .output = std::move(output->reader)};
  }

  /// Waits for something to happen. False once the supervisor has gone.
  bool wait() {
    std::vector<pollfd> watched{{socket_.get(), POLLIN, 0}, {signals_.get(), POLLIN, 0}};
    for (const auto& [id, each] : commands_) watched.push_back({each.output.get(), POLLIN, 0});
    for (const auto& each : orphaned_outputs_) watched.push_back({each.get(), POLLIN, 0});
    poll(watched.data(), watched.size(), enforces_memory_limit() ? static_cast<int>(memory_period / 1ms) : -1);
    auto entry = watched.begin() + 2;
    for (auto& [id, each] : commands_) {
      if ((entry++)->revents != 0 && !collect(each)) each.output = io::file();
    }
    for (auto& each : orphaned_outputs_) {
      if ((entry++)->revents != 0 && read_some(each).empty()) each = io::file();
    }
    std::erase_if(orphaned_outputs_, [](const io::file& each) { return !each; });
    if (watched[1].revents != 0) handle_signals();
    return watched[0].revents == 0 || receive();
  }

  static bool collect(command& running) {
    const auto more = read_some(running.output);
    running.captured += more.substr(0, max_exec_output - running.captured.size());
    return !more.empty();
  }

  void handle_signals() {
    // Scripts that signal process 1 mean the main process. In a namespace that it has joined, this is not process 1.
    for (signalfd_siginfo info{}; read(signals_.get(), &info, sizeof info) > 0;) {
      const bool is_for_shim = info.ssi_signo == SIGCHLD || info.ssi_signo == SIGPIPE || start_.joins_pid_namespace;
      if (!is_for_shim) kill(main_, static_cast<int>(info.ssi_signo));
    }
    int status = 0;
    for (int pid = 0; (pid = waitpid(-1, &status, WNOHANG)) > 0;) {
      const int code = WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
      main_has_ended_ = main_has_ended_ || pid == main_;
      if (pid == main_) end_ = {.type = response_type::exited, .code = code};
      const auto found = std::ranges::find_if(commands_, [&](const auto& entry) { return entry.second.pid == pid; });
      if (found == commands_.end()) continue;
      auto& ended = found->second;
      collect(ended);
      respond({.id = found->first, .type = response_type::exited, .code = code, .text = ended.captured});
      // What a hook has left in the background must not die of a closed pipe.
      if (ended.output && orphaned_outputs_.size() < 64) orphaned_outputs_.push_back(std::move(ended.output));
      commands_.erase(found);
    }
  }

  [[nodiscard]] bool enforces_memory_limit() const { return start_.memory.limit > 0 && !is_in_cgroup_; }

  void check_memory() {
    if (end_ || !enforces_memory_limit() || steady_now() < next_memory_check_) return;
    next_memory_check_ = steady_now() + memory_period / 2;
    if (exceeds(container_processes(start_.process_one), start_.memory))
      end_ = {.type = response_type::out_of_memory, .code = 128 + SIGKILL};
  }

  [[nodiscard]] std::string termination_message() const {
    const auto file = io::open(start_.termination_path, O_RDONLY | O_NONBLOCK);
    if (!file) return {};
    return file->read_at(file->size() - std::min<std::uint64_t>(file->size(), max_termination_message),
                         max_termination_message);
  }

  io::file socket_{STDIN_FILENO};
  io::file signals_;
  std::string unread_;
  start_request start_;
  io::variables environment_;
  console console_;                 // of the main process, until it has started
  std::vector<io::file> received_;  // with the `start_request`
  bool is_in_cgroup_ = false;
  io::file main_namespace_;  // the main process's PID namespace, until the supervisor has it
  cgroup_files cgroup_files_;
  int main_ = 0;  // the main process's id
  bool main_has_ended_ = false;
  io::file exec_error_;  // a pipe from a process 1 that could not execute the command
  std::map<std::uint32_t, command> commands_;
  std::vector<io::file> orphaned_outputs_;  // pipes of ended commands, which are read and thrown away
  instant next_memory_check_;
  std::optional<response> end_;  // set when the container is to end
};

}  // namespace

int run_shim() {
  io::close_from(3);
  return shim().run();
}

}  // namespace interlink::shim
