#include "runner/main.hpp"

#include <sys/prctl.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>

#include "os/child.hpp"
#include "os/system.hpp"
#include "runner/prelude.hpp"
#include "runner/runtime.hpp"
#include "runner/shim.hpp"
#include "runner/supervisor.hpp"

namespace interlink::runner {
namespace {

constexpr int failure_code = 125;

constexpr const char* usage =
    "usage: interlink-pod-runner                      run the pod planned in this folder (HTCondor does this)\n"
    "       interlink-pod-runner check-runtime NAME   try the container runtime, and print its version\n";

/// The runtime's version, once it has run this program in an empty container. A runtime can be there and yet start
/// nothing, as on a machine without user namespaces.
task<result<std::string>> try_runtime(std::string name) {
  const job self{.folder = os::absolute(".")};
  const container_launch launch{.image = self.work("image"), .folder = self.work("run"), .writable = layer::none};
  for (const auto* folder :
       {"run", "image/dev", "image/etc", "image/proc", "image/sys", "image/tmp", "image/var/tmp"}) {
    if (const auto made = os::make_folders(self.work(folder)); !made) co_return std::unexpected(made.error());
  }
  const auto program = find_runtime(name);
  if (!program) co_return std::unexpected(program.error());
  auto arguments = exec_arguments(launch, os::own_program());
  arguments.back() = "--help";
  const auto trial = co_await os::run_command(runtime_command(self, *program, std::move(arguments)), {});
  if (!trial.succeeded()) co_return fail(cat(*program, " cannot start a container: ", trial.complaint()));
  const os::command version{.arguments = {*program, "--version"}};
  const auto asked = co_await os::run_command(version, {});
  co_return asked.succeeded() ? one_line(asked.output) : *program;
}

int check_runtime(const std::string& name) {
  const auto version = os::run(try_runtime(name));
  (void)std::puts((version ? *version : version.error().message).c_str());
  return version ? 0 : 1;
}

/// Tells the daemon why no container is going to run. With no `failure`, it is because they have run already.
task<int> give_up(job* self, os::file streamed, std::string failure) {
  journal_writer journal(*self, std::move(streamed));
  const bool rerun = failure.empty();
  journal.add_state({.machine = self->machine, .interrupted = rerun, .done = !rerun, .failure = std::move(failure)});
  co_await journal.flush();
  co_return failure_code;
}

task<int> run_job() {
  auto self = read_job(os::absolute("."));
  os::file streamed(dup(STDOUT_FILENO));

  if (!self.problem.empty()) co_return co_await give_up(&self, std::move(streamed), self.problem);
  // Many attempts end before the job starts. HTCondor counts the others, but loses the count if the shadow dies,
  // so a pod that must run only once leaves a mark first. Where the site forbids it, any attempt may have run the pod.
  const bool once = self.plan.restart == kube::restart_policy::never;
  const auto chirp = co_await (once ? mark_as_started(&self) : connect_chirp(&self));
  if (once && self.attempt > 1 && (self.started_before || !chirp))
    co_return co_await give_up(&self, std::move(streamed), "");
  if (once && !chirp && chirp.error().kind != fault::forbidden) {
    co_return co_await give_up(&self, std::move(streamed),
                               "the job could not be marked as started: " + chirp.error().message);
  }
  auto starter = chirp.value_or(os::stream());
  if (self.plan.prelude.empty()) co_return co_await supervise(&self, std::move(streamed), std::move(starter), {});
  const auto code = co_await run_behind_prelude(&self, streamed.get(), starter.descriptor());
  if (code) co_return *code;
  co_return co_await give_up(&self, std::move(streamed), code.error().message);
}

task<int> resume_job() {
  auto handed = take_over();
  auto self = read_job(handed.folder);
  co_return co_await supervise(&self, std::move(handed.streamed), std::move(handed.starter),
                               std::move(handed.guardian));
}

}  // namespace

int main(int argc, char** argv) {
  const strings arguments(argv + 1, argv + argc);
  (void)std::signal(SIGPIPE, SIG_IGN);
  prctl(PR_SET_CHILD_SUBREAPER, 1);
  if (arguments == strings{"shim"}) return run_shim();
  if (arguments.size() == 2 && arguments[0] == "check-runtime") return check_runtime(arguments[1]);
  const bool resumes = arguments == strings{"resume"};
  if (!arguments.empty() && !resumes) {
    (void)std::fputs(usage, stdout);
    return arguments[0] == "--help" ? 0 : 2;
  }
  // A job may start with no PATH at all.
  setenv("PATH", "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin", 0);
  const int code = os::run(resumes ? resume_job() : run_job());
  os::kill_descendants();
  return code;
}

}  // namespace interlink::runner
