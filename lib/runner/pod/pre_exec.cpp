#include "runner/pod/pre_exec.hpp"

#include <fcntl.h>
#include <sys/socket.h>

#include "common/io/child.hpp"
#include "common/io/signals.hpp"
#include "common/io/system.hpp"
#include "common/io/task_group.hpp"
#include "runner/pod/output_tail.hpp"

namespace interlink::runner {
namespace {

// Above the descriptors that scripts take for themselves.
constexpr int parent_descriptor = 20;
constexpr int streamed_descriptor = 21;
constexpr int starter_descriptor = 22;
/// A pipe that stays empty until the supervisor has spoken, so that the script does not get the plan with it.
constexpr int plan_descriptor = 23;
constexpr duration pre_exec_timeout = 1h;

constexpr std::size_t max_script_error = 500;

/// What the parent knows of the shell.
struct shell_state {
  io::stream supervisor;
  bool resumed = false;  // the shell has become the supervisor
  bool stopping = false;
  bool requeue = false;
};

task<> await_supervisor(std::shared_ptr<shell_state> state, const job* self, io::stream plan_pipe) {
  for (;;) {
    const auto bytes = co_await state->supervisor.read();
    if (bytes.empty()) co_return;
    if (!std::exchange(state->resumed, true)) {
      co_await plan_pipe.write(plan::encode(self->plan));
      plan_pipe.close();
    }
    state->requeue = state->requeue || bytes.contains(requeue_message);
  }
}

/// Its exit code. The script has a timeout and can be stopped, but the supervisor is waited for.
task<std::optional<int>> await_shell(io::child* shell, std::shared_ptr<shell_state> state) {
  const auto deadline = steady_now() + pre_exec_timeout;
  const auto is_awaited = [&] { return state->resumed || (!state->stopping && steady_now() < deadline); };
  std::optional<int> code;
  while (!code && is_awaited()) code = co_await shell->wait_until(steady_now() + 1s);
  // For its last bytes.
  co_await io::sleep_for(10ms);
  co_return code;
}

std::string shell_script(const plan::pod_plan& plan) {
  return cat(plan.pre_exec_script, "\n",
             plan.mesh ? "chmod +x \"$TMPDIR/mesh.sh\"\nexec \"$TMPDIR/mesh.sh\" " : "exec ",
             "\"$INTERLINK_RUNNER\" resume\n");
}

}  // namespace

result<int> run_behind_pre_exec(const job& self, int streamed, int starter) {
  const auto script = self.work_path("pre-exec.sh");
  const auto written = io::make_directories(self.work_path("")).and_then([&] {
    return io::write_file(script, shell_script(self.plan));
  });
  auto output = io::make_pipe();
  auto link = io::make_socket_pair();
  auto plan_pipe = io::make_pipe();
  if (!written || !output || !link || !plan_pipe)
    return fail("cannot prepare the commands that run before the containers");

  auto variables = self.plan.pre_exec_env;
  variables["INTERLINK_RUNNER"] = io::own_program();
  variables["INTERLINK_JOB_DIRECTORY"] = self.directory;
  variables["TMPDIR"] = io::variable("TMPDIR").empty() ? self.directory : io::variable("TMPDIR");
  std::vector<int> descriptors{-1, output->writer.get(), output->writer.get()};
  descriptors.resize(parent_descriptor, -1);
  descriptors.insert(descriptors.end(), {link->writer.get(), streamed, starter, plan_pipe->reader.get()});
  const io::command shell{.arguments = {io::find_program("bash").value_or("sh"), script},
                          .environment = io::assignments(variables)};
  auto process = io::child::start(shell, descriptors);
  if (!process) return std::unexpected(process.error());
  for (auto* childs_end : {&output->writer, &link->writer, &plan_pipe->reader}) *childs_end = io::file();

  const auto state = std::make_shared<shell_state>();
  state->supervisor = io::stream(std::move(link->reader));
  const auto script_output = std::make_shared<output_tail>();
  io::task_group tasks;
  tasks.spawn("the pre-exec script", read_tail(io::stream(std::move(output->reader)), max_script_error, script_output));
  tasks.spawn("the supervisor", await_supervisor(state, &self, io::stream(std::move(plan_pipe->writer))));
  const auto on_sigterm = io::subscribe_to_signal(SIGTERM, [state] {
    state->stopping = true;
    ::send(state->supervisor.descriptor(), "!", 1, 0);
  });

  const auto code = io::run(await_shell(&*process, state));
  if (state->requeue) return back_to_the_queue;
  if (state->resumed || state->stopping) return code.value_or(128 + SIGTERM);
  const auto ending = code ? cat("exited with code ", *code) : "did not end within an hour";
  return fail(cat("the commands that run before the containers (CommandPrefix, pre-exec) ", ending, ": ",
                  one_line(script_output->text)));
}

task<handover> take_over() {
  for (const int each : {parent_descriptor, streamed_descriptor, starter_descriptor, plan_descriptor})
    fcntl(each, F_SETFD, FD_CLOEXEC);
  io::file parent(parent_descriptor);
  (void)parent.write("!");
  handover handed{.directory = io::variable("INTERLINK_JOB_DIRECTORY"),
                  .streamed = io::file(streamed_descriptor),
                  .parent = io::stream(std::move(parent))};
  // Without chirp the parent passes /dev/null.
  if (isfdtype(starter_descriptor, S_IFSOCK) == 1) handed.starter = io::stream(io::file(starter_descriptor));

  const io::stream plan_pipe{io::file(plan_descriptor)};
  for (;;) {
    const auto bytes = co_await plan_pipe.read();
    if (bytes.empty()) co_return handed;
    handed.plan_text += bytes;
  }
}

}  // namespace interlink::runner
