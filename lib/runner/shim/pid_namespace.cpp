#include "runner/shim/pid_namespace.hpp"

#include <fcntl.h>
#include <poll.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>

#include "runner/shim/root.hpp"

namespace interlink::shim {
namespace {

/// `process` is a directory of /proc, which is the working directory. A zombie has none.
std::optional<ino_t> mount_namespace_of(const std::string& process) {
  struct stat status{};
  if (stat((process + "/ns/mnt").c_str(), &status) != 0) return std::nullopt;
  return status.st_ino;
}

/// Without their shim, only their mount namespace tells a container's processes from the others.
void kill_others_in_mount_namespace() {
  const auto own = mount_namespace_of("self");
  // Repeated, because a process may fork between the listing and its death.
  bool has_found_any = own.has_value();
  for (int round = 0; has_found_any && round < 100; ++round) {
    if (round > 0) usleep(10'000);
    has_found_any = false;
    for (const auto& name : io::list_directory(".")) {
      const auto pid = to_number<int>(name);
      if (!pid || *pid == getpid() || mount_namespace_of(name) != own) continue;
      has_found_any = true;
      kill(*pid, SIGKILL);
    }
  }
}

void await_end_of_shim(int shim_pid, const io::file& supervisor) {
  sigset_t all;
  sigfillset(&all);
  sigprocmask(SIG_BLOCK, &all, nullptr);
  const io::file signals(signalfd(-1, &all, SFD_CLOEXEC | SFD_NONBLOCK));
  std::array<pollfd, 2> watched{{{supervisor.get(), POLLRDHUP, 0}, {signals.get(), POLLIN, 0}}};
  while (watched[0].revents == 0) {
    int status = 0;
    if (waitpid(shim_pid, &status, WNOHANG | WUNTRACED) != 0) {
      if (!WIFSTOPPED(status)) return;
      kill(shim_pid, SIGCONT);
    }
    poll(watched.data(), watched.size(), -1);
    signalfd_siginfo taken{};
    std::ignore = read(signals.get(), &taken, sizeof taken);
  }
}

}  // namespace

bool mount_proc() { return mount("proc", "/proc", "proc", MS_NOSUID | MS_NODEV | MS_NOEXEC, nullptr) == 0; }

result<> join_pid_namespace(io::file pid_namespace, const io::file& supervisor) {
  constexpr std::string_view what = "the PID namespace that the container is to share";
  if (auto entered = enter_mount_namespace(); !entered) return entered;
  const auto machines_proc = io::open("/proc", O_RDONLY | O_DIRECTORY);
  if (!machines_proc || setns(pid_namespace.get(), CLONE_NEWPID) != 0) return io::system_failure("join", what);
  const int shim_pid = fork();
  if (shim_pid < 0) return io::system_failure("start a process in", what);
  if (shim_pid > 0) {
    await_end_of_shim(shim_pid, supervisor);
    if (fchdir(machines_proc->get()) == 0) kill_others_in_mount_namespace();
    waitpid(shim_pid, nullptr, WNOHANG);
    _exit(0);
  }
  if (prctl(PR_SET_CHILD_SUBREAPER, 1) != 0 || !mount_proc()) return io::system_failure("mount /proc for", what);
  return {};
}

}  // namespace interlink::shim
