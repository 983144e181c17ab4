#include "runner/pod/main.hpp"

#include <malloc.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>

#include "common/io/child.hpp"
#include "common/io/system.hpp"
#include "common/util/stored.hpp"
#include "runner/apptainer/runtime.hpp"
#include "runner/htcondor/cgroup.hpp"
#include "runner/image/disk_limit.hpp"
#include "runner/image/pull.hpp"
#include "runner/pod/dial.hpp"
#include "runner/pod/pod_sandbox.hpp"
#include "runner/pod/pre_exec.hpp"
#include "runner/pod/supervisor.hpp"
#include "runner/shim/privileges.hpp"
#include "runner/shim/shim.hpp"

namespace interlink::runner {
namespace {

constexpr int failure_code = 125;

constexpr const char* usage =
    "usage: interlink-pod-runner                      run the pod planned in this directory (HTCondor does this)\n"
    "       interlink-pod-runner check-runtime NAME   try the container runtime, and print its version\n";

/// The runtime's version, once it has run this program in an empty container.
task<result<std::string>> runtime_version(std::string name) {
  const job self{.directory = io::absolute(".")};
  forget_outer_container(self);
  const auto program = find_runtime(name);
  if (!program) co_return std::unexpected(program.error());
  if (const auto trial = co_await try_runtime(&self, *program, ""); !trial) co_return std::unexpected(trial.error());
  const io::command version{.arguments = {*program, "--version"}};
  const auto asked = co_await io::run_command(version, {});
  co_return asked.succeeded() ? one_line(asked.output) : *program;
}

int complain(const error& error_message) {
  (void)std::fputs(error_message.message.c_str(), stderr);
  return 1;
}

int pull_from_stdin() {
  const auto pulled = io::read_file("/dev/stdin").and_then(stored::decode<image::pull_request>).and_then(image::pull);
  return pulled ? 0 : complain(pulled.error());
}

/// as-user USER GROUP PROGRAM...
int execute_as_user(const strings& arguments) {
  const auto taken = shim::take_ids(to_number<std::uint32_t>(arguments[1]).value_or(0),
                                    to_number<std::uint32_t>(arguments[2]).value_or(0));
  if (!taken) return complain(taken.error());
  const strings words(arguments.begin() + 3, arguments.end());
  execv(words[0].c_str(), io::c_strings(words).data());
  return complain(io::system_failure("execute", words[0]).error());
}

/// within-disk-limit DIRECTORY BYTES PROGRAM...
int execute_within_disk_limit(const strings& arguments) {
  const strings words(arguments.begin() + 3, arguments.end());
  const auto code = io::run(image::run_within_disk_limit(words, arguments[1], to_number(arguments[2]).value_or(0)));
  io::kill_descendants();
  return code ? *code : complain(code.error());
}

int check_runtime(const std::string& name) {
  const auto version = io::run(runtime_version(name));
  (void)std::puts((version ? *version : version.error().message).c_str());
  return version ? 0 : 1;
}

/// Prints nothing if the daemon can be reached. The target has no secret, so a refusal is all that can be had.
int check_link(const std::string& target) {
  const auto dialled = stored::decode<plan::link_target>(target).and_then(
      [](const plan::link_target& where) { return io::run(dial(where, 1)); });
  if (!dialled && dialled.error().kind != fault::rejected) (void)std::puts(dialled.error().message.c_str());
  return 0;
}

/// Tells the daemon why no container is going to run. With no `failure`, it is because they have run already.
task<int> give_up(job* self, io::file streamed, std::string failure) {
  journal_writer journal(*self, std::move(streamed));
  const bool rerun = failure.empty();
  journal.add_state({.machine = self->machine, .interrupted = rerun, .done = !rerun, .failure = failure});
  co_await journal.flush();
  co_return failure_code;
}

task<int> run_job() {
  const auto directory = io::absolute(".");
  auto self = read_job(directory, take_plan_file(directory));
  io::file streamed(dup(STDOUT_FILENO));

  if (!self.error_message.empty()) co_return co_await give_up(&self, std::move(streamed), self.error_message);
  forget_outer_container(self);
  const auto chirp = co_await connect_chirp_if_needed(&self);
  const bool is_a_job = !io::variable("_CONDOR_JOB_AD").empty();
  if (is_a_job && !io::exists(io::variable("_CONDOR_CHIRP_CONFIG"))) co_await await_own_cgroup();
  auto starter = chirp.value_or(io::stream());
  if (plan::runs_only_once(self.plan)) {
    const bool has_chirp = chirp || chirp.error().kind != fault::forbidden;
    if (may_have_run(self, has_chirp)) co_return co_await give_up(&self, std::move(streamed), "");
    if (chirp) co_await set_job_attribute(starter, std::string(watched_starts_attribute), cat(self.earlier.starts + 1));
  }
  const bool has_succeeded_before = !self.plan.outputs.empty() && self.earlier.marked;
  if (has_succeeded_before) co_return co_await give_up(&self, std::move(streamed), "");
  if (self.plan.pre_exec_script.empty())
    co_return co_await supervise(&self, std::move(streamed), std::move(starter), {});
  const auto code = co_await run_behind_prelude(&self, streamed.get(), starter.descriptor());
  if (code) co_return *code;
  co_return co_await give_up(&self, std::move(streamed), code.error().message);
}

task<int> resume_job() {
  auto handed = co_await take_over();
  auto self = read_job(handed.directory, std::move(handed.plan_text));
  if (!self.error_message.empty()) co_return co_await give_up(&self, std::move(handed.streamed), self.error_message);
  co_return co_await supervise(&self, std::move(handed.streamed), std::move(handed.starter),
                               std::move(handed.guardian));
}

}  // namespace

int main(int argc, char** argv) {
  const strings arguments(argv + 1, argv + argc);
  (void)std::signal(SIGPIPE, SIG_IGN);
  prctl(PR_SET_CHILD_SUBREAPER, 1);
  // All but the checks are the runner's calls of itself.
  const auto is_call = [&](std::string_view name, std::size_t words) {
    return arguments.size() >= words && arguments[0] == name;
  };
  if (is_call("shim", 1)) return shim::run_shim();
  if (is_call("pull", 1)) return pull_from_stdin();
  if (is_call("as-user", 4)) return execute_as_user(arguments);
  if (is_call("within-disk-limit", 4)) return execute_within_disk_limit(arguments);
  if (is_call("make-namespaces", 3)) return make_namespaces(arguments[1], arguments[2] == "private");
  if (is_call("check-runtime", 2)) return check_runtime(arguments[1]);
  if (is_call("check-link", 2)) return check_link(arguments[1]);
  const bool resumes = arguments == strings{"resume"};
  if (!arguments.empty() && !resumes) {
    (void)std::fputs(usage, stdout);
    return arguments[0] == "--help" ? 0 : 2;
  }
  // A job may start with no PATH at all.
  setenv("PATH", "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin", 0);
  // Otherwise a busy link gives its buffers back to the kernel after each packet, and faults them in again.
  constexpr int spare_heap = 1 << 20;
  mallopt(M_TOP_PAD, spare_heap);
  const int code = io::run(resumes ? resume_job() : run_job());
  io::kill_descendants();
  if (code == back_to_the_queue && !resumes) {
    io::reset_signals();
    (void)raise(plan::requeue_signal);
  }
  return code;
}

}  // namespace interlink::runner
