#include <sys/ioctl.h>
#include <termios.h>
#include <unistd.h>

#include <array>
#include <csignal>

#include "cli/commands.hpp"
#include "cli/pod_connection.hpp"
#include "cli/terminal.hpp"
#include "common/io/signals.hpp"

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
  const link::terminal_size current{size.ws_col, size.ws_row};
  co_await pod->send(link::channel::resize, link::encode(current));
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

task<link::outcome> copy_output_to_terminal(link::stream_ptr pod) {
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

task<link::outcome> run_in_pod(io::task_group* tasks, const config::settings* config, exec_options options) {
  const auto connection = co_await connect_to_pod(tasks, config, options.pod);
  if (!connection) co_return link::outcome{.error_message = connection.error().message};
  const link::request request{
      .what = link::request_type::exec,
      .name = options.container.empty() ? default_container(connection->pod) : options.container,
      .command = options.command,
      .input = options.input,
      .terminal = options.terminal};
  const auto pod = co_await link::begin(connection->streams, request);
  if (!pod) co_return link::outcome{.error_message = pod.error().message};

  std::optional<raw_terminal> keys;
  if (options.terminal && options.input) keys.emplace();
  std::vector<subscription> signals;
  if (options.terminal) {
    co_await send_terminal_size(*pod);
    signals.push_back(io::subscribe_to_signal(
        SIGWINCH, [tasks, session = *pod] { tasks->spawn("the terminal's size", send_terminal_size(session)); }));
    signals.push_back(io::subscribe_to_signal(SIGTERM, [session = *pod] { session->close(); }));
  }
  if (options.input) tasks->spawn("the input", send_input(*pod), [session = *pod] { session->close(); });
  co_return co_await copy_output_to_terminal(*pod);
}

}  // namespace

int exec_in_pod(const config::settings& config, const exec_options& options) {
  if (options.command.empty()) return report_failure("give the command after --");
  const auto is_text = [](const std::string& word) { return valid_utf8(word) == word; };
  if (!std::ranges::all_of(options.command, is_text)) return report_failure("the command must be UTF-8 text");
  // Never destroyed: that would wait for a blocking read of stdin, which cannot be cancelled.
  static auto* const tasks = new io::task_group;
  const auto outcome = io::run(run_in_pod(tasks, &config, options));
  return outcome.error_message.empty() ? outcome.code : report_failure(outcome.error_message);
}

}  // namespace interlink::cli
