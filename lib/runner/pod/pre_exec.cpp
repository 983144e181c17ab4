#include "runner/pod/pre_exec.hpp"

#include <fcntl.h>
#include <sys/socket.h>

#include "common/io/child.hpp"
#include "common/io/system.hpp"

namespace interlink::runner {
namespace {

// Above the descriptors that scripts take for themselves.
constexpr int guardian_descriptor = 20;
constexpr int streamed_descriptor = 21;
constexpr int starter_descriptor = 22;
/// A pipe that stays empty until the supervisor has spoken, so that the prelude does not get the plan with it.
constexpr int plan_descriptor = 23;
constexpr duration prelude_limit = 1h;

struct guard {
  os::stream supervisor;
  std::string said;  // the end of the shell's output
  bool resumed = false;
  bool stopping = false;
  bool requeue = false;
};

task<> keep_last_words(os::stream output, std::shared_ptr<guard> watch) {
  for (;;) {
    const auto bytes = co_await output.read();
    if (bytes.empty()) co_return;
    keep_end(watch->said += bytes, 500);
  }
}

task<> await_supervisor(std::shared_ptr<guard> watch, const job* self, os::stream plan_pipe) {
  for (;;) {
    const auto words = co_await watch->supervisor.read();
    if (words.empty()) co_return;
    if (!std::exchange(watch->resumed, true)) {
      co_await plan_pipe.write(plan::encode(self->plan));
      plan_pipe.close();
    }
    watch->requeue = watch->requeue || words.contains(requeue_word);
  }
}

std::string shell_script(const plan::pod_plan& plan) {
  return cat(plan.prelude, "\n", plan.mesh ? "chmod +x \"$TMPDIR/mesh.sh\"\nexec \"$TMPDIR/mesh.sh\" " : "exec ",
             "\"$INTERLINK_RUNNER\" resume\n");
}

}  // namespace

task<result<int>> run_behind_prelude(const job* self, int streamed, int starter) {
  const auto script = self->work("prelude.sh");
  const auto written =
      os::make_folders(self->work("")).and_then([&] { return os::write_file(script, shell_script(self->plan)); });
  auto output = os::make_pipe();
  auto link = os::make_socket_pair();
  auto plan_pipe = os::make_pipe();
  if (!written || !output || !link || !plan_pipe)
    co_return fail("cannot prepare the commands that run before the containers");

  auto variables = self->plan.prelude_env;
  variables["INTERLINK_RUNNER"] = os::own_program();
  variables["INTERLINK_JOB_FOLDER"] = self->folder;
  variables["TMPDIR"] = os::variable("TMPDIR").empty() ? self->folder : os::variable("TMPDIR");
  std::vector<int> descriptors{-1, output->writer.get(), output->writer.get()};
  descriptors.resize(guardian_descriptor, -1);
  descriptors.insert(descriptors.end(), {link->writer.get(), streamed, starter, plan_pipe->reader.get()});
  const os::command shell{.arguments = {os::find_program("bash").value_or("sh"), script},
                          .environment = os::assignments(variables)};
  auto process = os::child::start(shell, descriptors);
  if (!process) co_return std::unexpected(process.error());
  for (auto* theirs : {&output->writer, &link->writer, &plan_pipe->reader}) *theirs = os::file();

  const auto watch = std::make_shared<guard>();
  watch->supervisor = os::stream(std::move(link->reader));
  os::spawn(keep_last_words(os::stream(std::move(output->reader)), watch));
  os::spawn(await_supervisor(watch, self, os::stream(std::move(plan_pipe->writer))));
  os::on_signal(SIGTERM, [watch] {
    watch->stopping = true;
    ::send(watch->supervisor.descriptor(), "!", 1, 0);
  });

  const auto deadline = steady_now() + prelude_limit;
  std::optional<int> code;
  while (!code && (watch->resumed || (!watch->stopping && steady_now() < deadline))) {
    code = co_await process->wait_until(steady_now() + 1s);
  }
  co_await os::sleep_for(10ms);
  if (watch->requeue) co_return back_to_the_queue;
  if (watch->resumed || watch->stopping) co_return code.value_or(128 + SIGTERM);
  co_return fail(cat("the commands that run before the containers (CommandPrefix, pre-exec) ",
                     code ? cat("exited with code ", *code) : "did not end within an hour", ": ",
                     one_line(watch->said)));
}

task<handover> take_over() {
  for (const int each : {guardian_descriptor, streamed_descriptor, starter_descriptor, plan_descriptor})
    fcntl(each, F_SETFD, FD_CLOEXEC);
  os::file guardian(guardian_descriptor);
  (void)guardian.write("!");
  handover handed{.folder = os::variable("INTERLINK_JOB_FOLDER"),
                  .streamed = os::file(streamed_descriptor),
                  .guardian = os::stream(std::move(guardian))};
  // Without chirp the guardian passes /dev/null.
  if (isfdtype(starter_descriptor, S_IFSOCK) == 1) handed.starter = os::stream(os::file(starter_descriptor));

  const os::stream plan_pipe{os::file(plan_descriptor)};
  for (;;) {
    const auto bytes = co_await plan_pipe.read();
    if (bytes.empty()) co_return handed;
    handed.plan_text += bytes;
  }
}

}  // namespace interlink::runner
