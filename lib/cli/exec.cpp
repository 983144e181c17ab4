#include <sys/ioctl.h>
#include <termios.h>
#include <unistd.h>

#include <array>
#include <csignal>

#include "cli/commands.hpp"
#include "cli/pod_call.hpp"
#include "cli/terminal.hpp"

namespace interlink::cli {
namespace {

/// While it lives, each key goes to the pod's terminal as it is.
class raw_terminal {
 public:
  raw_terminal() {
    tcgetattr(STDIN_FILENO, &before_);
    auto raw = before_;
    cfmakeraw(&raw);
    tcsetattr(STDIN_FILENO, TCSADRAIN, &raw);
  }
  raw_terminal(const raw_terminal&) = delete;
  raw_terminal& operator=(const raw_terminal&) = delete;
  ~raw_terminal() { tcsetattr(STDIN_FILENO, TCSADRAIN, &before_); }

 private:
  termios before_{};
};

task<> send_terminal_size(link::stream_ptr pod) {
  winsize size{};
  if (ioctl(STDIN_FILENO, TIOCGWINSZ, &size) != 0) co_return;
  const link::terminal_size present{size.ws_col, size.ws_row};
  co_await pod->send(link::channel::resize, link::encode(present));
}

// The standard streams are shared with the user's shell and may be files, so they stay blocking, on the helper threads.
task<> send_input(link::stream_ptr pod) {
  for (bool is_sent = true; is_sent;) {
    std::string bytes(link::max_payload, '\0');
    ssize_t count = 0;
    co_await io::offload_reading([&] { count = TEMP_FAILURE_RETRY(read(STDIN_FILENO, bytes.data(), bytes.size())); });
    if (count <= 0) break;
    bytes.resize(static_cast<std::size_t>(count));
    is_sent = co_await pod->send(link::channel::input, std::move(bytes));
  }
  co_await pod->send(link::channel::end, "");
}

task<link::outcome> show_output(link::stream_ptr pod) {
  const io::file output(dup(STDOUT_FILENO));
  const io::file errors(dup(STDERR_FILENO));
  for (;;) {
    const auto next = co_await pod->receive();
    const bool is_output = next && (next->on == link::channel::output || next->on == link::channel::errors);
    if (!is_output) co_return link::outcome_in(next);
    const auto& target = next->on == link::channel::output ? output : errors;
    bool is_written = false;
    co_await io::offload([&] { is_written = target.write(next->bytes); });
    if (!is_written) co_return link::outcome{.error_message = "the command's output cannot be written"};
  }
}

std::string default_container(const pod_view& pod) {
  const auto first = std::ranges::find(pod.containers, "main", &container_view::role);
  return first != pod.containers.end() ? first->name : "";
}

task<link::outcome> run_in_pod(const config::settings* config, exec_options options) {
  const auto call = co_await call_pod(config, options.pod);
  if (!call) co_return link::outcome{.error_message = call.error().message};
  const link::request asked{.what = link::request_type::exec,
                            .name = options.container.empty() ? default_container(call->pod) : options.container,
                            .command = options.command,
                            .input = options.input,
                            .terminal = options.terminal};
  const auto pod = co_await link::begin(call->streams, asked);
  if (!pod) co_return link::outcome{.error_message = pod.error().message};

  std::optional<raw_terminal> keys;
  if (options.terminal && options.input) keys.emplace();
  if (options.terminal) {
    co_await send_terminal_size(*pod);
    io::on_signal(SIGWINCH, [session = *pod] { io::spawn(send_terminal_size(session)); });
    io::on_signal(SIGTERM, [session = *pod] { session->close(); });
  }
  if (options.input) io::spawn(send_input(*pod));
  co_return co_await show_output(*pod);
}

}  // namespace

int exec_in_pod(const config::settings& config, const exec_options& options) {
  if (options.command.empty()) return complain("give the command after --");
  const auto is_text = [](const std::string& word) { return valid_utf8(word) == word; };
  if (!std::ranges::all_of(options.command, is_text)) return complain("the command must be UTF-8 text");
  const auto last = io::run(run_in_pod(&config, options));
  return last.error_message.empty() ? last.code : complain(last.error_message);
}

}  // namespace interlink::cli
