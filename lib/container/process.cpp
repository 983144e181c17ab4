#include "container/process.hpp"

#include <fcntl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>

#include "os/files.hpp"
#include "os/system.hpp"

namespace interlink::container {

error become_process(const strings& words, const string_map& environment) {
  if (words.empty()) return {"neither the pod nor the image names a command"};
  const auto path = environment.find("PATH");
  const auto program = os::find_program(words[0], path != environment.end() ? path->second : "");
  if (!program) return program.error();

  setsid();
  os::reset_signals();
  if (const auto nothing = os::open("/dev/null", O_RDONLY)) dup2(nothing->get(), STDIN_FILENO);
  // When the job runs out of memory, the kernel is to take a container's process before the runner's.
  if (const auto score = os::open("/proc/self/oom_score_adj", O_WRONLY)) (void)score->write("1000");
  const auto variables = os::assignments(environment);
  execve(program->c_str(), os::c_strings(words).data(), os::c_strings(variables).data());
  return os::system_failure("execute", quote(*program)).error();
}

result<int> start_process(const strings& words, const string_map& environment, int output) {
  // The pipe closes without a word when the program has been executed.
  auto complaints = os::make_pipe();
  if (!complaints) return std::unexpected(complaints.error());
  const int pid = fork();
  if (pid < 0) return os::system_failure("start", "a process");
  if (pid == 0) {
    dup2(output, STDOUT_FILENO);
    dup2(output, STDERR_FILENO);
    (void)complaints->writer.write(become_process(words, environment).message);
    _exit(127);
  }
  complaints->writer = os::file();
  std::array<char, 1024> said{};
  const auto size = read(complaints->reader.get(), said.data(), said.size());
  if (size <= 0) return pid;
  waitpid(pid, nullptr, 0);
  return fail(std::string(said.data(), static_cast<std::size_t>(size)));
}

std::vector<int> container_processes(bool in_inner_namespace) {
  if (!in_inner_namespace) return os::descendants();
  std::vector<int> all;
  for (const auto& name : os::list_folder("/proc")) {
    if (const auto pid = to_number<int>(name)) all.push_back(*pid);
  }
  return all;
}

}  // namespace interlink::container
