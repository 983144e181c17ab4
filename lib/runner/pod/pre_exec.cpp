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
  io::stream supervisor;
  std::string said;  // the end of the shell's output
  bool resumed = false;
  bool stopping = false;
  bool requeue = false;
};

task<> keep_last_words(io::stream output, std::shared_ptr<guard> watch) {
  for (;;) {
    const auto bytes = co_await output.read();
    if (bytes.empty()) co_return;
    keep_end(watch->said += bytes, 500);
  }
}

task<> await_supervisor(std::shared_ptr<guard> watch, const job* self, io::stream plan_pipe) {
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
  return cat(plan.pre_exec_script, "\n",
             plan.mesh ? "chmod +x \"$TMPDIR/mesh.sh\"\nexec \"$TMPDIR/mesh.sh\" " : "exec ",
             "\"$INTERLINK_RUNNER\" resume\n");
}

}  // namespace

task<result<int>> run_behind_prelude(const job* self, int streamed, int starter) {
  const auto script = self->work("prelude.sh");
  const auto written =
      io::make_directories(self->work("")).and_then([&] { return io::write_file(script, shell_script(self->plan)); });
  auto output = io::make_pipe();
  auto link = io::make_socket_pair();
  auto plan_pipe = io::make_pipe();
  if (!written || !output || !link || !plan_pipe)
    co_return fail("cannot prepare the commands that run before the containers");

  auto variables = self->plan.pre_exec_env;
  variables["INTERLINK_RUNNER"] = io::own_program();
  variables["INTERLINK_JOB_DIRECTORY"] = self->directory;
  variables["TMPDIR"] = io::variable("TMPDIR").empty() ? self->directory : io::variable("TMPDIR");
  std::vector<int> descriptors{-1, output->writer.get(), output->writer.get()};
  descriptors.resize(guardian_descriptor, -1);
  descriptors.insert(descriptors.end(), {link->writer.get(), streamed, starter, plan_pipe->reader.get()});
  const io::command shell{.arguments = {io::find_program("bash").value_or("sh"), script},
                          .environment = io::assignments(variables)};
  auto process = io::child::start(shell, descriptors);
  if (!process) co_return std::unexpected(process.error());
  for (auto* theirs : {&output->writer, &link->writer, &plan_pipe->reader}) *theirs = io::file();

  const auto watch = std::make_shared<guard>();
  watch->supervisor = io::stream(std::move(link->reader));
  io::spawn(keep_last_words(io::stream(std::move(output->reader)), watch));
  io::spawn(await_supervisor(watch, self, io::stream(std::move(plan_pipe->writer))));
  io::on_signal(SIGTERM, [watch] {
    watch->stopping = true;
    ::send(watch->supervisor.descriptor(), "!", 1, 0);
  });

  const auto deadline = steady_now() + prelude_limit;
  std::optional<int> code;
  while (!code && (watch->resumed || (!watch->stopping && steady_now() < deadline))) {
    code = co_await process->wait_until(steady_now() + 1s);
  }
  co_await io::sleep_for(10ms);
  if (watch->requeue) co_return back_to_the_queue;
  if (watch->resumed || watch->stopping) co_return code.value_or(128 + SIGTERM);
  co_return fail(cat("the commands that run before the containers (CommandPrefix, pre-exec) ",
                     code ? cat("exited with code ", *code) : "did not end within an hour", ": ",
                     one_line(watch->said)));
}

task<handover> take_over() {
  for (const int each : {guardian_descriptor, streamed_descriptor, starter_descriptor, plan_descriptor})
    fcntl(each, F_SETFD, FD_CLOEXEC);
  io::file guardian(guardian_descriptor);
  (void)guardian.write("!");
  handover handed{.directory = io::variable("INTERLINK_JOB_DIRECTORY"),
                  .streamed = io::file(streamed_descriptor),
                  .guardian = io::stream(std::move(guardian))};
  // Without chirp the guardian passes /dev/null.
  if (isfdtype(starter_descriptor, S_IFSOCK) == 1) handed.starter = io::stream(io::file(starter_descriptor));

  const io::stream plan_pipe{io::file(plan_descriptor)};
  for (;;) {
    const auto bytes = co_await plan_pipe.read();
    if (bytes.empty()) co_return handed;
    handed.plan_text += bytes;
  }
}

}  // namespace interlink::runner
