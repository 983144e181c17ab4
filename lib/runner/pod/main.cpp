#include "runner/pod/main.hpp"

#include <sys/prctl.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>

#include "common/io/child.hpp"
#include "common/io/system.hpp"
#include "common/packet_link/heap.hpp"
#include "common/util/stored.hpp"
#include "runner/apptainer/runtime.hpp"
#include "runner/htcondor/cgroup.hpp"
#include "runner/htcondor/chirp.hpp"
#include "runner/htcondor/delegation.hpp"
#include "runner/htcondor/journal_writer.hpp"
#include "runner/image/disk_limit.hpp"
#include "runner/image/pull.hpp"
#include "runner/network/dial.hpp"
#include "runner/pod/namespaces.hpp"
#include "runner/pod/pre_exec.hpp"
#include "runner/pod/supervisor.hpp"
#include "runner/shim/privileges.hpp"
#include "runner/shim/shim.hpp"
#include "runner/volumes/shared_folder.hpp"

namespace interlink::runner {
namespace {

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
  const auto output = co_await io::run_command(version, {});
  co_return output.succeeded() ? one_line(output.output) : *program;
}

int print_error(const error& cause) {
  (void)std::fputs(cause.message.c_str(), stderr);
  return 1;
}

int pull_from_stdin() {
  const auto pulled = io::read_file("/dev/stdin").and_then(stored::decode<image::pull_request>).and_then(image::pull);
  if (pulled) return 0;
  const int code = print_error(pulled.error());
  return pulled.error().kind == fault::timed_out ? image::pull_timed_out_code : code;
}

/// as-user USER GROUP PROGRAM...
int execute_as_user(const strings& arguments) {
  const auto switched = shim::map_own_ids(to_number<std::uint32_t>(arguments[1]).value_or(0),
                                          to_number<std::uint32_t>(arguments[2]).value_or(0));
  if (!switched) return print_error(switched.error());
  const strings command(arguments.begin() + 3, arguments.end());
  execv(command[0].c_str(), io::c_strings(command).data());
  return print_error(io::system_failure("execute", command[0]).error());
}

/// within-disk-limit DIRECTORY BYTES PROGRAM...
int execute_within_disk_limit(const strings& arguments) {
  const strings command(arguments.begin() + 3, arguments.end());
  const auto code = io::run(image::run_within_disk_limit(command, arguments[1], to_number(arguments[2]).value_or(0)));
  io::kill_descendants();
  return code ? *code : print_error(code.error());
}

/// mark-directory ROOT MARKER
int mark_directory(const strings& arguments) {
  const auto marked = mark_shared_root({.root = arguments[1], .marker = arguments[2]});
  return marked ? 0 : print_error(marked.error());
}

/// remove-folder ROOT MARKER NAME VOLUME_UID
int remove_claims_folder(const strings& arguments) {
  const job self{.directory = io::absolute(".")};
  // For the files of subordinate ids. On a machine without namespaces, the removal says what it cannot do.
  (void)io::run(enter_namespaces(&self));
  const auto removed = remove_folder({arguments[1], arguments[2], arguments[3], arguments[4]});
  return removed ? 0 : print_error(removed.error());
}

int check_runtime(const std::string& name) {
  const auto version = io::run(runtime_version(name));
  (void)std::puts((version ? *version : version.error().message).c_str());
  return version ? 0 : 1;
}

/// Prints nothing if the daemon can be reached. The target has no secret, so a rejection is all that can be had.
int check_link(const std::string& target) {
  const auto dialled = stored::decode<plan::link_target>(target).and_then(
      [](const plan::link_target& where) { return io::run(dial(where, 1, link::protocol_name)); });
  if (!dialled && dialled.error().kind != fault::rejected) (void)std::puts(dialled.error().message.c_str());
  return 0;
}

/// Ends a job that starts no container, with `state` as its only record.
int end_without_pod(const job& self, io::file streamed, journal::snapshot state) {
  journal_writer journal(self, std::move(streamed));
  state.machine = self.machine;
  journal.add_state(std::move(state));
  io::run(journal.flush());
  return runner_failure_code;
}

int fail_job(const job& self, io::file streamed, const std::string& failure) {
  return end_without_pod(self, std::move(streamed), {.done = true, .failure = failure});
}

/// Whether an earlier attempt has done what must not be done twice.
bool has_run_before(const job& self, const result<io::stream>& chirp) {
  if (plan::runs_only_once(self.plan)) {
    const bool has_chirp = chirp || chirp.error().kind != fault::forbidden;
    if (may_have_run(self, has_chirp)) return true;
  }
  // The containers have succeeded, and their output has been lost.
  return !self.plan.outputs.empty() && self.earlier.marked;
}

int run_job() {
  const auto directory = io::absolute(".");
  auto self = read_job(directory, take_plan_file(directory));
  io::file streamed(dup(STDOUT_FILENO));
  if (!self.error_message.empty()) return fail_job(self, std::move(streamed), self.error_message);

  forget_outer_container(self);
  const auto chirp = io::run(connect_chirp_if_needed(&self));
  const bool is_a_job = !io::variable("_CONDOR_JOB_AD").empty();
  if (is_a_job && !io::exists(io::variable("_CONDOR_CHIRP_CONFIG"))) io::run(await_own_cgroup());
  if (is_a_job) enter_pod_cgroup();
  if (has_run_before(self, chirp)) return end_without_pod(self, std::move(streamed), {.interrupted = true});

  auto starter = chirp.value_or(io::stream());
  if (chirp && plan::runs_only_once(self.plan))
    (void)io::run(set_job_attribute(starter, std::string(watched_starts_attribute), cat(self.earlier.starts + 1)));
  if (self.plan.pre_exec_script.empty()) return supervise(self, std::move(streamed), std::move(starter), {});
  const auto code = run_behind_pre_exec(self, streamed.get(), starter.descriptor());
  if (!code) return fail_job(self, std::move(streamed), code.error().message);
  return *code;
}

/// In the process that the pre-exec script's shell has become.
int resume_job() {
  auto handed = io::run(take_over());
  auto self = read_job(handed.directory, std::move(handed.plan_text));
  if (!self.error_message.empty()) return fail_job(self, std::move(handed.streamed), self.error_message);
  return supervise(self, std::move(handed.streamed), std::move(handed.starter), std::move(handed.parent));
}

}  // namespace

int main(int argc, char** argv) {
  const strings arguments(argv + 1, argv + argc);
  (void)std::signal(SIGPIPE, SIG_IGN);
  prctl(PR_SET_CHILD_SUBREAPER, 1);
  // All but the checks are the runner's calls of itself.
  const auto is_call = [&](std::string_view name, std::size_t min_arguments) {
    return arguments.size() >= min_arguments && arguments[0] == name;
  };
  if (is_call("shim", 1)) return shim::run_shim();
  if (is_call("pull", 1)) return pull_from_stdin();
  if (is_call("as-user", 4)) return execute_as_user(arguments);
  if (is_call("within-disk-limit", 4)) return execute_within_disk_limit(arguments);
  if (is_call("make-namespaces", 2)) return make_namespaces(arguments[1]);
  if (is_call("pause", 2)) return hold_pid_namespace(arguments[1]);
  if (is_call("check-runtime", 2)) return check_runtime(arguments[1]);
  if (is_call("check-link", 2)) return check_link(arguments[1]);
  if (is_call("mark-directory", 3)) return mark_directory(arguments);
  if (is_call("remove-folder", 5)) return remove_claims_folder(arguments);
  const bool resumes = arguments == strings{"resume"};
  if (!arguments.empty() && !resumes) {
    (void)std::fputs(usage, stdout);
    return arguments[0] == "--help" ? 0 : 2;
  }
  // A job may start with no PATH at all.
  setenv("PATH", "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin", 0);
  packet_link::keep_spare_heap();
  const int code = resumes ? resume_job() : run_job();
  io::kill_descendants();
  if (code == back_to_the_queue && !resumes) {
    io::reset_signals();
    (void)raise(plan::requeue_signal);
  }
  return code;
}

}  // namespace interlink::runner
