#include "runner/prelude.hpp"

#include <fcntl.h>
#include <sys/socket.h>

#include "os/child.hpp"
#include "os/system.hpp"

namespace interlink::runner {
namespace {

// Above the descriptors that scripts take for themselves.
constexpr int guardian_descriptor = 20;
constexpr int streamed_descriptor = 21;
constexpr int starter_descriptor = 22;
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

task<> await_supervisor(std::shared_ptr<guard> watch) {
  for (;;) {
    const auto words = co_await watch->supervisor.read();
    if (words.empty()) co_return;
    watch->resumed = true;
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
  if (!written || !output || !link) co_return fail("cannot prepare the commands that run before the containers");

  auto variables = self->plan.prelude_env;
  variables["INTERLINK_RUNNER"] = os::own_program();
  variables["INTERLINK_JOB_FOLDER"] = self->folder;
  variables["TMPDIR"] = os::variable("TMPDIR").empty() ? self->folder : os::variable("TMPDIR");
  std::vector<int> descriptors{-1, output->writer.get(), output->writer.get()};
  descriptors.resize(guardian_descriptor, -1);
  descriptors.insert(descriptors.end(), {link->writer.get(), streamed, starter});
  const os::command shell{.arguments = {os::find_program("bash").value_or("sh"), script},
                          .environment = os::assignments(variables)};
  auto process = os::child::start(shell, descriptors);
  if (!process) co_return std::unexpected(process.error());
  for (auto* theirs : {&output->writer, &link->writer}) *theirs = os::file();

  const auto watch = std::make_shared<guard>();
  watch->supervisor = os::stream(std::move(link->reader));
  os::spawn(keep_last_words(os::stream(std::move(output->reader)), watch));
  os::spawn(await_supervisor(watch));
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

handover take_over() {
  for (const int each : {guardian_descriptor, streamed_descriptor, starter_descriptor})
    fcntl(each, F_SETFD, FD_CLOEXEC);
  os::file guardian(guardian_descriptor);
  (void)guardian.write("!");
  // Without chirp the guardian passes /dev/null.
  const bool has_chirp = isfdtype(starter_descriptor, S_IFSOCK) == 1;
  return {os::variable("INTERLINK_JOB_FOLDER"), os::file(streamed_descriptor),
          has_chirp ? os::stream(os::file(starter_descriptor)) : os::stream(), os::stream(std::move(guardian))};
}

}  // namespace interlink::runner
