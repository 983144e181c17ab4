#include "runner/pod/namespaces.hpp"

#include <fcntl.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>

#include "common/io/child.hpp"
#include "common/io/stream.hpp"
#include "common/io/system.hpp"
#include "runner/shim/kernel_files.hpp"
#include "runner/shim/pid_namespace.hpp"
#include "runner/shim/root.hpp"
#include "runner/volumes/volumes.hpp"

namespace interlink::runner {
namespace {

constexpr std::string_view step_done = "done";
constexpr duration step_timeout = 60s;

/// Tells the supervisor how a step went, and waits for a byte from it to go on.
bool report_step(const result<>& step) {
  const auto line = cat(step ? step_done : step.error().message, "\n");
  char byte = 0;
  return write(STDIN_FILENO, line.data(), line.size()) > 0 && step && read(STDIN_FILENO, &byte, 1) == 1;
}

task<result<>> await_step(io::stream helper) {
  const auto line = co_await helper.read_line(4096);
  if (line == step_done) co_return result<>();
  co_return fail(line.value_or("the process that makes the pod's namespaces died"));
}

/// Maps root to the job's id, and the ids from 1 on to its subordinate ones. `kind` is "uid" or "gid".
task<bool> map_with_subordinates(int pid, std::string kind, std::uint32_t own_id) {
  const auto ranges = io::read_file("/etc/sub" + kind, 64 << 20).value_or("");
  if (ranges.empty()) co_return false;
  const auto range = subordinate_range(ranges, io::read_file("/etc/passwd", 64 << 20).value_or(""), geteuid());
  if (!range) co_return false;
  const io::command mapper{.arguments = {cat("new", kind, "map"), cat(pid), "0", cat(own_id), "1", "1",
                                         cat(range->first), cat(range->count)}};
  const auto mapped = co_await io::run_command(mapper, {});
  co_return mapped.succeeded();
}

/// True if there are subordinate ids.
task<result<bool>> map_ids(int pid) {
  const bool many_users = co_await map_with_subordinates(pid, "uid", geteuid());
  const bool many_groups = many_users && co_await map_with_subordinates(pid, "gid", getegid());
  using shim::write_setting;
  const auto process = cat("/proc/", pid, "/");
  const bool has_users = many_users || write_setting(process + "uid_map", cat("0 ", geteuid(), " 1"));
  const bool has_groups = many_groups || (write_setting(process + "setgroups", "deny") &&
                                          write_setting(process + "gid_map", cat("0 ", getegid(), " 1")));
  if (!has_users || !has_groups) co_return io::system_failure("map", "the ids of a user namespace");
  co_return many_groups;
}

result<> join_namespaces(int pid, const job& self, pod_namespaces& joined) {
  const auto open_namespace = [pid](std::string_view kind) {
    return io::open(cat("/proc/", pid, "/ns/", kind), O_RDONLY);
  };
  const auto users = open_namespace("user");
  const auto mounts = open_namespace("mnt");
  const bool entered = users && mounts && setns(users->get(), CLONE_NEWUSER) == 0 &&
                       setns(mounts->get(), CLONE_NEWNS) == 0 && chdir(self.directory.c_str()) == 0;
  if (!entered) return io::system_failure("join", "the pod's namespaces");
  joined.has_ipc = unshare(CLONE_NEWIPC) == 0;
  return {};
}

result<> prepare_pause(const std::string& empty_directory) {
  // The containers will have to do the same, which a masked /proc around the job forbids.
  if (!shim::mount_proc()) return io::system_failure("mount", "/proc");
  const bool is_confined = prctl(PR_SET_PDEATHSIG, SIGKILL) == 0 && prctl(PR_SET_DUMPABLE, 0) == 0 &&
                           chroot(empty_directory.c_str()) == 0 && chdir("/") == 0;
  if (!is_confined) return io::system_failure("confine", "process 1");
  prctl(PR_SET_NAME, "pause");
  // The kernel then reaps the orphans.
  (void)std::signal(SIGCHLD, SIG_IGN);
  return {};
}

}  // namespace

task<result<pod_namespaces>> enter_namespaces(const job* self) {
  auto socket_pair = io::make_socket_pair();
  if (!socket_pair) co_return std::unexpected(socket_pair.error());
  const io::command command{.arguments = {io::own_program(), "make-namespaces", self->work_path("shm")}};
  auto process = io::child::start(command, {socket_pair->reader.get(), -1, -1});
  if (!process) co_return std::unexpected(process.error());
  socket_pair->reader = io::file();
  const io::stream helper(std::move(socket_pair->writer));
  helper.close_at(steady_now() + step_timeout);

  if (const auto made = co_await await_step(helper); !made) co_return std::unexpected(made.error());
  const auto subordinates = co_await map_ids(process->pid());
  if (!subordinates) co_return std::unexpected(subordinates.error());
  co_await helper.write("!");
  if (const auto tried = co_await await_step(helper); !tried) co_return std::unexpected(tried.error());

  pod_namespaces entered{.subordinate_ids = *subordinates};
  if (const auto joined = join_namespaces(process->pid(), *self, entered); !joined)
    co_return std::unexpected(joined.error());
  co_return entered;
}

int make_namespaces(const std::string& directory) {
  result<> step;
  if (unshare(CLONE_NEWUSER | CLONE_NEWNS) != 0) step = io::system_failure("make", "a user namespace");
  if (!report_step(step)) return 1;
  report_step(mount_memory(directory, 0));
  return 0;
}

task<result<std::shared_ptr<shared_pid_namespace>>> make_shared_pid_namespace(const job* self, int network) {
  const auto root = self->work_path("pause");
  auto socket_pair = io::make_directories(root).and_then(io::make_socket_pair);
  if (!socket_pair) co_return std::unexpected(socket_pair.error());
  const io::command command{.arguments = {io::own_program(), "pause", root}, .network = network};
  auto process = io::child::start(command, {socket_pair->reader.get(), -1, -1});
  if (!process) co_return std::unexpected(process.error());
  socket_pair->reader = io::file();
  const io::stream helper(std::move(socket_pair->writer));
  helper.close_at(steady_now() + step_timeout);

  if (const auto made = co_await await_step(helper); !made) co_return std::unexpected(made.error());
  auto descriptor = io::open(cat("/proc/", process->pid(), "/ns/pid_for_children"), O_RDONLY);
  if (!descriptor) co_return std::unexpected(descriptor.error());
  co_await helper.write("!");
  co_return std::make_shared<shared_pid_namespace>(std::move(*process), std::move(*descriptor));
}

int hold_pid_namespace(const std::string& empty_directory) {
  // HTCondor may signal all of a job's processes, and the containers must have their grace period.
  sigset_t all;
  sigfillset(&all);
  sigprocmask(SIG_BLOCK, &all, nullptr);
  const bool has_namespaces = shim::enter_mount_namespace() && unshare(CLONE_NEWPID) == 0;
  const int first = has_namespaces ? fork() : -1;
  if (first < 0) report_step(io::system_failure("make", "a PID namespace"));
  if (first > 0) waitpid(first, nullptr, 0);
  if (first != 0 || !report_step(prepare_pause(empty_directory))) return 1;
  for (;;) pause();
}

std::optional<id_range> subordinate_range(std::string_view ranges, std::string_view passwd, std::uint32_t user) {
  strings names{cat(user)};
  while (!passwd.empty()) {
    auto line = take_until(passwd, '\n');
    const auto name = take_until(line, ':');
    take_until(line, ':');
    if (take_until(line, ':') == names.front()) names.emplace_back(name);
  }
  while (!ranges.empty()) {
    auto line = take_until(ranges, '\n');
    if (!std::ranges::contains(names, take_until(line, ':'))) continue;
    const auto first = to_number<std::uint32_t>(take_until(line, ':'));
    const auto count = to_number<std::uint32_t>(trim(line));
    if (first && count > 0U) return id_range{*first, *count};
  }
  return std::nullopt;
}

}  // namespace interlink::runner
