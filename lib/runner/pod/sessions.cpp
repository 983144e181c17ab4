#include "runner/pod/sessions.hpp"

#include <poll.h>
#include <sys/ioctl.h>

namespace interlink::runner {
namespace {

using link::channel;

/// A terminal passes its last bytes on a moment after its process has ended.
constexpr duration output_settling = 200ms;

/// An exception in a part of a session ends the whole of it, and nothing else.
void spawn_for(io::task_group* tasks, const link::stream_ptr& peer, task<> work) {
  tasks->spawn("a session", std::move(work), [peer] { peer->close(); });
}

/// When a process's stdin is closed.
enum class input_end : std::uint8_t {
  never,         // a terminal has no end of input, and a container's own input outlasts a session
  when_sent,     // and not when the session is cut, or half of an upload would look like all of it
  with_session,  // stdinOnce
};

task<> copy_input(link::stream_ptr peer, io::stream input, bool takes_input, input_end ends) {
  for (;;) {
    auto next = co_await peer->receive();
    if (!next && ends != input_end::with_session) co_return;
    if (!next || (next->on == channel::end && ends != input_end::never)) break;
    if (next->on == channel::input && takes_input) co_await input.write(std::move(next->bytes));
    if (next->on != channel::resize) continue;
    const auto size = link::read_terminal_size(next->bytes);
    const winsize wanted{.ws_row = size.rows, .ws_col = size.columns};
    ioctl(input.descriptor(), TIOCSWINSZ, &wanted);
  }
  input.close();
}

/// Counts a session's stdout and stderr down to their ends.
struct open_outputs {
  int count = 2;
  io::event decreased;
};

task<> copy_output(io::stream output, link::stream_ptr peer, channel on, std::shared_ptr<open_outputs> all) {
  const io::on_exit count_down([&all] {
    --all->count;
    all->decreased.notify_all();
  });
  for (bool is_sent = true; is_sent;) {
    auto bytes = co_await output.read();
    if (bytes.empty()) break;
    is_sent = co_await peer->send(on, std::move(bytes));
  }
}

task<> kill_on_disconnect(std::shared_ptr<container_run> run, shim_client::session session, link::stream_ptr peer) {
  co_await peer->await_close();
  run->shim().kill_session(session.id);
  // The input stays open until the command is dead.
  for (const auto& each : {session.streams.output, session.streams.errors}) each.close();
}

/// A process that has left the session may hold the pipe open for good.
void close_if_empty(const io::stream& output) {
  pollfd state{.fd = output.descriptor(), .events = POLLIN};
  if (poll(&state, 1, 0) == 0) output.close();
}

}  // namespace

task<link::outcome> run_exec(io::task_group* tasks, std::shared_ptr<container_run> run, link::request request,
                             link::stream_ptr peer) {
  const auto session = co_await run->shim().start_session(request.command, request.terminal);
  if (!session) co_return link::outcome{.error_message = session.error().message};
  const auto streams = session->streams;
  const auto outputs = std::make_shared<open_outputs>();
  if (!request.input && !request.terminal) streams.input.close();
  spawn_for(tasks, peer,
            copy_input(peer, streams.input, request.input, request.terminal ? input_end::never : input_end::when_sent));
  spawn_for(tasks, peer, copy_output(streams.output, peer, channel::output, outputs));
  spawn_for(tasks, peer, copy_output(streams.errors, peer, channel::errors, outputs));
  spawn_for(tasks, peer, kill_on_disconnect(run, *session, peer));

  const int code = co_await run->shim().await_session(session->id);
  streams.input.close();
  while (outputs->count > 0) {
    if (co_await outputs->decreased.wait_until(steady_now() + output_settling)) continue;
    close_if_empty(streams.output);
    close_if_empty(streams.errors);
  }
  co_return link::outcome{.code = code};
}

task<link::outcome> run_attach(io::task_group* tasks, std::shared_ptr<container_run> run, link::request request,
                               link::stream_ptr peer) {
  const auto console = run->spec().console.value_or(k8s::console{});
  if (request.input && !console.input) co_return link::outcome{.error_message = "the container has no stdin"};
  const bool ends_the_input = request.input && console.input_once && !console.terminal;
  spawn_for(tasks, peer,
            copy_input(peer, run->input(), request.input, ends_the_input ? input_end::with_session : input_end::never));
  co_await run->log().attach(peer);
  co_return link::outcome{};
}

}  // namespace interlink::runner
