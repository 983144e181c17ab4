#include "runner/shim/process.hpp"

#include <fcntl.h>
#include <pty.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <map>

#include "common/io/system.hpp"
#include "common/util/time.hpp"
#include "runner/shim/protocol.hpp"

namespace interlink::shim {
namespace {

// The places of fields in /proc/PID/stat, counted from the one after the program's name.
constexpr std::size_t parent_field = 1;
constexpr std::size_t session_field = 3;
constexpr std::size_t first_time_field = 11;
constexpr std::size_t time_fields = 4;

strings status_fields(int pid) {
  const auto status = io::read_file(cat("/proc/", pid, "/stat")).value_or("");
  return split(std::string_view(status).substr(status.rfind(')') + 1), " ");
}

bool is_shim(int pid) {
  return io::read_file(cat("/proc/", pid, "/cmdline")).value_or("").starts_with(std::string(shim_path) + '\0');
}

io::file copy_of(const io::file& original) { return io::file(fcntl(original.get(), F_DUPFD_CLOEXEC, 0)); }

result<console> make_terminal() {
  int master_number = -1;
  int slave_number = -1;
  if (openpty(&master_number, &slave_number, nullptr, nullptr, nullptr) != 0)
    return io::system_failure("make", "a terminal");
  const io::file master(master_number);
  const io::file slave(slave_number);
  auto unused = io::make_pipe();
  if (!unused) return std::unexpected(unused.error());
  console made{.is_terminal = true};
  for (int count = 0; count < 3; ++count) made.child_ends.push_back(copy_of(slave));
  for (int count = 0; count < 2; ++count) made.supervisor_ends.push_back(copy_of(master));
  made.supervisor_ends.push_back(std::move(unused->reader));
  return made;
}

void redirect_streams(const standard_streams& streams) {
  if (streams.input >= 0) {
    dup2(streams.input, STDIN_FILENO);
  } else if (const auto nothing = io::open("/dev/null", O_RDONLY)) {
    dup2(nothing->get(), STDIN_FILENO);
  }
  dup2(streams.output, STDOUT_FILENO);
  dup2(streams.errors, STDERR_FILENO);
  if (streams.is_terminal) ioctl(STDIN_FILENO, TIOCSCTTY, 0);
}

}  // namespace

standard_streams console::streams() const {
  return {child_ends[0].get(), child_ends[1].get(), child_ends[2].get(), is_terminal};
}

result<console> make_console(bool is_terminal) {
  if (is_terminal) return make_terminal();
  console made;
  for (const bool is_input : {true, false, false}) {
    auto ends = io::make_pipe();
    if (!ends) return std::unexpected(ends.error());
    // A program may open /dev/stdout once it has become another user.
    fchmod(ends->reader.get(), 0666);
    (is_input ? made.child_ends : made.supervisor_ends).push_back(std::move(ends->reader));
    (is_input ? made.supervisor_ends : made.child_ends).push_back(std::move(ends->writer));
  }
  return made;
}

error become_process(const strings& argv, const string_map& environment, const standard_streams& streams) {
  if (argv.empty()) return {"neither the pod nor the image names a command"};
  const auto path = environment.find("PATH");
  const auto program = io::find_program(argv[0], path != environment.end() ? path->second : "");
  if (!program) return program.error();

  setsid();
  io::reset_signals();
  redirect_streams(streams);
  // When the job runs out of memory, the kernel is to take a container's process before the runner's.
  if (const auto score = io::open("/proc/self/oom_score_adj", O_WRONLY)) (void)score->write("1000");
  auto all = environment;
  if (streams.is_terminal) all.emplace("TERM", "xterm");
  const auto variables = io::assignments(all);
  execve(program->c_str(), io::c_strings(argv).data(), io::c_strings(variables).data());
  return io::system_failure("execute", quote(*program)).error();
}

result<int> start_process(const strings& argv, const string_map& environment, const standard_streams& streams) {
  // The pipe closes empty when the program has been executed.
  auto exec_error = io::make_pipe();
  if (!exec_error) return std::unexpected(exec_error.error());
  const int pid = fork();
  if (pid < 0) return io::system_failure("start", "a process");
  if (pid == 0) {
    (void)exec_error->writer.write(become_process(argv, environment, streams).message);
    _exit(127);
  }
  exec_error->writer = io::file();
  std::array<char, 1024> captured{};
  const auto size = read(exec_error->reader.get(), captured.data(), captured.size());
  if (size <= 0) return pid;
  waitpid(pid, nullptr, 0);
  return fail(std::string(captured.data(), static_cast<std::size_t>(size)));
}

std::vector<int> container_processes(bool in_inner_namespace) {
  if (!in_inner_namespace) return io::descendants();
  std::multimap<int, int> children;
  for (const auto& name : io::list_directory("/proc")) {
    const auto pid = to_number<int>(name);
    if (!pid) continue;
    const auto fields = status_fields(*pid);
    if (fields.size() > parent_field) children.emplace(to_number<int>(fields[parent_field]).value_or(0), *pid);
  }
  // A parent outside the namespace shows as 0. Such a child that is a shim has an ephemeral container below it.
  std::vector<int> own;
  std::vector<int> foreign;
  while (auto entry = children.extract(0)) (is_shim(entry.mapped()) ? foreign : own).push_back(entry.mapped());
  for (std::size_t next = 0; next < foreign.size(); ++next) {
    while (auto entry = children.extract(foreign[next])) foreign.push_back(entry.mapped());
  }
  for (const auto& [parent, pid] : children) own.push_back(pid);
  return own;
}

void kill_session(int leader, bool in_inner_namespace) {
  kill(-leader, SIGKILL);
  if (in_inner_namespace) return;
  for (const int pid : io::descendants()) {
    const auto fields = status_fields(pid);
    if (fields.size() > session_field && to_number<int>(fields[session_field]) == leader) kill(pid, SIGKILL);
  }
}

std::int64_t cpu_nanoseconds(const std::vector<int>& processes) {
  std::int64_t ticks = 0;
  for (const int pid : processes) {
    const auto fields = status_fields(pid);
    if (fields.size() < first_time_field + time_fields) continue;
    for (const auto& each : std::span(fields).subspan(first_time_field, time_fields))
      ticks += to_number(each).value_or(0);
  }
  rusage reaped{};
  getrusage(RUSAGE_CHILDREN, &reaped);
  duration total(ticks * (one_second / sysconf(_SC_CLK_TCK)));
  for (const auto& time : {reaped.ru_utime, reaped.ru_stime}) total += time.tv_sec * 1s + time.tv_usec * 1us;
  return total.count();
}

}  // namespace interlink::shim
