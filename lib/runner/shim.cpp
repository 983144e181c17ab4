#include "runner/shim.hpp"

#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/wait.h>

#include <array>

#include "base/stored.hpp"
#include "base/time.hpp"
#include "os/files.hpp"
#include "os/system.hpp"
#include "runner/image_config.hpp"
#include "runner/memory.hpp"
#include "runner/shim_protocol.hpp"

namespace interlink::runner {
namespace {

constexpr std::size_t max_exec_output = 10 << 10;
constexpr std::size_t max_termination_message = 4096;
constexpr duration memory_period = 200ms;

/// The image's variables, as the runtime has set them, beneath the pod's.
os::variables container_environment(const start_order& start) {
  auto all = os::environment();
  if (start.contained) {
    for (const auto* name : {"APPTAINER_BIND", "SINGULARITY_BIND", "PROMPT_COMMAND", "PS1"}) all.erase(name);
    all["HOME"] = !start.home.empty() ? start.home : (access("/root", W_OK) == 0 ? "/root" : "/tmp");
  }
  all["PWD"] = os::absolute(".");
  for (const auto& [name, value] : start.env) all[name] = value;
  // This is where the runtime puts the driver's libraries.
  if (start.gpus && start.env.contains("LD_LIBRARY_PATH")) all["LD_LIBRARY_PATH"] += ":/.singularity.d/libs";
  return all;
}

result<int> start_process(const strings& words, const os::variables& environment, int output) {
  if (words.empty()) return fail("neither the pod nor the image names a command");
  const auto path = environment.find("PATH");
  const auto program = os::find_program(words[0], path != environment.end() ? path->second : "");
  if (!program) return std::unexpected(program.error());

  posix_spawn_file_actions_t files;
  posix_spawn_file_actions_init(&files);
  posix_spawn_file_actions_addopen(&files, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  posix_spawn_file_actions_adddup2(&files, output, STDOUT_FILENO);
  posix_spawn_file_actions_adddup2(&files, output, STDERR_FILENO);
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  sigset_t signals;
  sigemptyset(&signals);
  posix_spawnattr_setsigmask(&attributes, &signals);
  sigfillset(&signals);
  posix_spawnattr_setsigdefault(&attributes, &signals);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);

  const auto variables = os::assignments(environment);
  int pid = 0;
  const int problem = posix_spawn(&pid, program->c_str(), &files, &attributes, os::c_strings(words).data(),
                                  os::c_strings(variables).data());
  posix_spawn_file_actions_destroy(&files);
  posix_spawnattr_destroy(&attributes);
  if (problem != 0) return os::system_failure("execute", quote(*program), problem);
  return pid;
}

std::string read_some(const os::file& source) {
  std::array<char, 16384> block;
  return {block.data(), static_cast<std::size_t>(std::max<ssize_t>(read(source.get(), block.data(), block.size()), 0))};
}

class shim {
 public:
  int run() {
    while (!unread_.contains('\n')) {
      if (!receive()) return 1;
    }
    auto start = stored::decode<start_order>(take_line());
    const auto main = start.and_then([&](start_order& given) { return start_main(std::move(given)); });
    if (!main) return tell({.what = news::not_started, .text = main.error().message}) ? 0 : 1;
    main_ = *main;
    tell({.what = news::started});
    for (obey(); !end_ && wait(); obey()) check_memory();
    os::kill_descendants();
    if (end_) {
      end_->text = termination_message();
      tell(*end_);
    }
    return 0;
  }

 private:
  struct command {
    int pid = 0;
    os::file output;
    std::string said;
  };

  bool tell(const report& what) const { return link_.write(stored::encode(what) + "\n"); }

  bool receive() {
    const auto more = read_some(link_);
    unread_ += more;
    return !more.empty();
  }

  std::string take_line() {
    auto line = unread_.substr(0, unread_.find('\n'));
    unread_.erase(0, line.size() + 1);
    return line;
  }

  result<int> start_main(start_order given) {
    start_ = std::move(given);
    sigset_t all;
    sigfillset(&all);
    sigprocmask(SIG_BLOCK, &all, nullptr);
    signals_ = os::file(signalfd(-1, &all, SFD_CLOEXEC | SFD_NONBLOCK));

    const auto& folder = start_.working_dir;
    if (!folder.empty() && (!os::make_folders(folder, 0755) || chdir(folder.c_str()) != 0)) {
      return os::system_failure("enter the working folder", folder);
    }
    if (!start_.termination_path.empty() && os::make_folders(os::parent_of(start_.termination_path), 0755)) {
      (void)os::open(start_.termination_path, O_WRONLY | O_CREAT | O_TRUNC | O_NONBLOCK, 0666);
    }
    environment_ = container_environment(start_);
    const auto runscript = start_.contained ? os::read_file(runscript_path).value_or("") : "";
    return start_process(resolve_command(start_.command, start_.args, runscript), environment_, STDOUT_FILENO);
  }

  void obey() {
    while (unread_.contains('\n')) {
      const auto next = stored::decode<order>(take_line()).value_or(order{});
      if (!next.command.empty()) {
        start_command(next);
      } else if (next.id == 0) {
        kill(main_, next.signal);
      } else if (commands_.contains(next.id)) {
        kill(-commands_[next.id].pid, next.signal);
      }
    }
  }

  void start_command(const order& next) {
    auto output = os::make_pipe();
    const auto pid = output.and_then(
        [&](os::pipe_ends& ends) { return start_process(next.command, environment_, ends.writer.get()); });
    if (!pid) {
      tell({.id = next.id, .what = news::not_started, .text = pid.error().message});
      return;
    }
    fcntl(output->reader.get(), F_SETFL, O_NONBLOCK);
    commands_[next.id] = {.pid = *pid, .output = std::move(output->reader)};
  }

  /// Waits for something to happen. False once the supervisor has gone.
  bool wait() {
    std::vector<pollfd> watched{{link_.get(), POLLIN, 0}, {signals_.get(), POLLIN, 0}};
    for (const auto& [id, each] : commands_) watched.push_back({each.output.get(), POLLIN, 0});
    for (const auto& each : leftovers_) watched.push_back({each.get(), POLLIN, 0});
    poll(watched.data(), watched.size(), start_.memory_limit > 0 ? static_cast<int>(memory_period / 1ms) : -1);
    auto entry = watched.begin() + 2;
    for (auto& [id, each] : commands_) {
      if ((entry++)->revents != 0 && !collect(each)) each.output = os::file();
    }
    for (auto& each : leftovers_) {
      if ((entry++)->revents != 0 && read_some(each).empty()) each = os::file();
    }
    std::erase_if(leftovers_, [](const os::file& each) { return !each; });
    if (watched[1].revents != 0) take_signals();
    return watched[0].revents == 0 || receive();
  }

  static bool collect(command& running) {
    const auto more = read_some(running.output);
    running.said += more.substr(0, max_exec_output - running.said.size());
    return !more.empty();
  }

  void take_signals() {
    // Scripts that signal process 1 mean the main process.
    for (signalfd_siginfo info{}; read(signals_.get(), &info, sizeof info) > 0;) {
      if (info.ssi_signo != SIGCHLD && info.ssi_signo != SIGPIPE) kill(main_, static_cast<int>(info.ssi_signo));
    }
    int status = 0;
    for (int pid = 0; (pid = waitpid(-1, &status, WNOHANG)) > 0;) {
      const int code = WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
      if (pid == main_) end_ = {.what = news::exited, .code = code};
      const auto found = std::ranges::find_if(commands_, [&](const auto& entry) { return entry.second.pid == pid; });
      if (found == commands_.end()) continue;
      auto& ended = found->second;
      collect(ended);
      tell({.id = found->first, .what = news::exited, .code = code, .text = ended.said});
      // What a hook has left in the background must not die of a closed pipe.
      if (ended.output && leftovers_.size() < 64) leftovers_.push_back(std::move(ended.output));
      commands_.erase(found);
    }
  }

  void check_memory() {
    if (end_ || start_.memory_limit == 0 || steady_now() < next_memory_check_) return;
    next_memory_check_ = steady_now() + memory_period / 2;
    if (uses_more_than(os::descendants(), start_.memory_limit))
      end_ = {.what = news::out_of_memory, .code = 128 + SIGKILL};
  }

  [[nodiscard]] std::string termination_message() const {
    const auto file = os::open(start_.termination_path, O_RDONLY | O_NONBLOCK);
    if (!file) return {};
    return file->read_at(file->size() - std::min<std::uint64_t>(file->size(), max_termination_message),
                         max_termination_message);
  }

  os::file link_{STDIN_FILENO};
  os::file signals_;
  std::string unread_;
  start_order start_;
  os::variables environment_;
  int main_ = 0;
  std::map<std::uint32_t, command> commands_;
  std::vector<os::file> leftovers_;
  instant next_memory_check_;
  std::optional<report> end_;
};

}  // namespace

int run_shim() {
  os::close_from(3);
  // Keeps the container's processes from tracing the shim, or taking its descriptors.
  prctl(PR_SET_DUMPABLE, 0);
  return shim().run();
}

}  // namespace interlink::runner
