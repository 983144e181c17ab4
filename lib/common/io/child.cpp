#include "common/io/child.hpp"

#include <fcntl.h>
#include <sched.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include <boost/asio/io_context.hpp>
#include <boost/process/v2/posix/vfork_launcher.hpp>
#include <boost/process/v2/process.hpp>

#include "common/io/cancel_scope.hpp"
#include "common/io/signals.hpp"
#include "common/io/stream.hpp"
#include "common/io/system.hpp"

namespace interlink::io {
namespace {

using launcher = boost::process::v2::posix::vfork_launcher;

/// Runs between vfork and exec, in the parent's memory, so it makes plain system calls only.
struct child_setup {
  const command* program;
  std::vector<int>* descriptors;
  const char* const* environment;
  pid_t parent = getpid();

  boost::system::error_code on_setup(launcher& launch, const auto& /*path*/, const char* const*& /*argv*/) const {
    launch.env = environment;
    for (int target = 3; std::cmp_less(target, descriptors->size()); ++target) launch.fd_whitelist.push_back(target);
    return {};
  }

  boost::system::error_code on_exec_setup(launcher& /*launch*/, const auto& /*path*/,
                                          const char* const*& /*argv*/) const {
    reset_signals();
    const int count = static_cast<int>(descriptors->size());
    bool done = setpgid(0, 0) == 0 && prctl(PR_SET_PDEATHSIG, program->orphan_signal) == 0 && getppid() == parent;
    done = done && (program->network < 0 || setns(program->network, CLONE_NEWNET) == 0);
    // Out of the way first, since a source may be another's target.
    for (int& source : *descriptors) source = fcntl(source, F_DUPFD, count);
    for (int target = 0; const int source : *descriptors) done = done && dup2(source, target++) >= 0;
    done = done && (program->directory.empty() || chdir(program->directory.c_str()) == 0);
    if (!done) return {errno, boost::system::system_category()};
    close_from(count);
    return {};
  }
};

/// Listens for SIGCHLD on behalf of all children.
class child_reaper {
 public:
  /// Never destroyed, like the loop.
  static child_reaper& instance() {
    static auto* const only = new child_reaper;
    return *only;
  }

  /// True when any child has ended, false at the deadline.
  task<bool> await_any_exit(instant deadline) { return exited_.wait_until(deadline); }

  /// Takes a child that has been killed, and that nobody waits for any more.
  void adopt(int pid) {
    abandoned_.push_back(pid);
    reap_abandoned();
  }

 private:
  void reap_abandoned() {
    std::erase_if(abandoned_, [](int pid) { return waitpid(pid, nullptr, WNOHANG) != 0; });
  }

  event exited_;
  std::vector<int> abandoned_;
  subscription sigchld_ = subscribe_to_signal(SIGCHLD, [this] {
    reap_abandoned();
    exited_.notify_all();
  });
};

strings merged_environment(const strings& changes) {
  auto variables = environment();
  for (std::string_view change : changes) {
    const std::string name(take_until(change, '='));
    variables[name] = change;
  }
  return assignments(variables);
}

/// What `run_command` shares with the tasks that read the child's stdout and stderr.
struct capture {
  run_options options;
  finished_command outcome;
  int open_streams = 2;
  auto_reset_event closed;
  std::exception_ptr thrown;  // by `on_output`, for the caller of `run_command`

  void close_stream() {
    --open_streams;
    closed.notify();
  }
};

void deliver_output(capture& run, std::string_view bytes) {
  if (run.thrown) return;
  try {
    run.options.on_output(bytes);
  } catch (...) {
    run.thrown = std::current_exception();
  }
}

task<> capture_output(stream source, std::shared_ptr<capture> run) {
  const on_exit finish([&run] { run->close_stream(); });
  for (std::size_t total = 0;;) {
    const auto bytes = co_await source.read();
    if (bytes.empty()) break;
    total += bytes.size();
    if (total > run->options.output_limit) {
      run->outcome.truncated = true;
    } else if (run->options.on_output) {
      deliver_output(*run, bytes);
    } else {
      run->outcome.output += bytes;
    }
  }
}

task<> capture_errors(stream source, std::shared_ptr<capture> run) {
  const on_exit finish([&run] { run->close_stream(); });
  for (auto& errors = run->outcome.errors;;) {
    const auto bytes = co_await source.read();
    if (bytes.empty()) break;
    keep_end(errors += bytes, 4096);
  }
}

task<> feed(stream sink, std::string input) {
  co_await sink.write(std::move(input));
  sink.close();
}

}  // namespace

result<child> child::start(const command& program, std::vector<int> descriptors) {
  const auto path = find_program(program.arguments.at(0));
  if (!path) return std::unexpected(path.error());
  const auto null = open("/dev/null", O_RDWR);
  if (!null) return std::unexpected(null.error());
  std::ranges::replace(descriptors, -1, null->get());
  // SIGCHLD must be caught before there is a child.
  child_reaper::instance();

  const auto variables = merged_environment(program.environment);
  const auto pointers = c_strings(variables);
  const strings arguments(program.arguments.begin() + 1, program.arguments.end());
  const child_setup setup{.program = &program, .descriptors = &descriptors, .environment = pointers.data()};
  launcher launch;
  boost::system::error_code failure;
  auto process = launch(loop().get_executor(), failure, *path, arguments, setup);
  if (failure) {
    if (launch.pid > 0) waitpid(launch.pid, nullptr, 0);
    return system_failure("start", *path, failure.value());
  }
  // Waiting is ours: the group must be signalled after the leader ends but before it is reaped.
  const int pid = process.id();
  process.detach();
  return child(pid);
}

child::~child() {  // NOLINT(bugprone-exception-escape): only for want of memory
  if (pid_ == 0) return;
  signal_group(SIGKILL);
  child_reaper::instance().adopt(pid_);
}

void child::signal(int number) const {
  if (pid_ != 0) kill(pid_, number);
}

void child::signal_group(int number) const {
  if (pid_ != 0) kill(-pid_, number);
  signal(number);
}

task<std::optional<int>> child::wait_until(instant deadline) {
  while (pid_ != 0) {
    siginfo_t info{};
    const bool lost = waitid(P_PID, static_cast<id_t>(pid_), &info, WEXITED | WNOHANG | WNOWAIT) != 0;
    if (lost || info.si_pid != 0) {
      code_ = info.si_code == CLD_EXITED ? info.si_status : 128 + info.si_status;
      if (!lost) signal_group(SIGKILL);
      waitpid(std::exchange(pid_, 0), nullptr, WNOHANG);
    } else if (!co_await child_reaper::instance().await_any_exit(deadline)) {
      co_return std::nullopt;
    }
  }
  co_return code_;
}

std::string finished_command::error_message() const {
  if (timed_out) return "it did not finish in time";
  if (truncated) return "it printed too much";
  const auto printed = trim(errors).empty() ? trim(output) : trim(errors);
  if (printed.empty()) return cat("it exited with code ", code);
  return one_line(printed.substr(printed.size() - std::min<std::size_t>(printed.size(), 600)));
}

task<finished_command> run_command(command program, run_options options) {
  const auto deadline = steady_now() + options.limit;
  const auto run = std::make_shared<capture>();
  run->options = std::move(options);
  auto input = make_pipe();
  auto output = make_pipe();
  auto errors = make_pipe();
  auto process = input && output && errors
                     ? child::start(program, {input->reader.get(), output->writer.get(), errors->writer.get()})
                     : fail("no file descriptors are left");
  if (!process) co_return finished_command{.code = 127, .errors = process.error().message};

  for (auto* childs_end : {&input->reader, &output->writer, &errors->writer}) *childs_end = file();
  const std::array streams{stream(std::move(input->writer)), stream(std::move(output->reader)),
                           stream(std::move(errors->reader))};
  cancel_scope pipes;
  pipes.spawn("a child's pipe", feed(streams[0], std::move(run->options.input)));
  pipes.spawn("a child's pipe", capture_output(streams[1], run));
  pipes.spawn("a child's pipe", capture_errors(streams[2], run));

  auto code = co_await process->wait_until(deadline);
  if (!code) {
    run->outcome.timed_out = true;
    process->signal_group(SIGKILL);
    code = co_await process->wait_until(steady_now() + 5s);
  }
  run->outcome.code = code.value_or(128 + SIGKILL);
  // A process that left the group may still hold the pipes.
  const auto drain_deadline = std::max(deadline, steady_now() + 1s);
  for (const auto& each : streams) each.close_at(drain_deadline);
  while (run->open_streams > 0) co_await run->closed.wait_until();
  if (run->thrown) std::rethrow_exception(run->thrown);
  run->outcome.timed_out = run->outcome.timed_out || steady_now() >= drain_deadline;
  co_return std::move(run->outcome);
}

}  // namespace interlink::io
