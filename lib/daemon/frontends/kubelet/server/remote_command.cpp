#include "daemon/frontends/kubelet/server/remote_command.hpp"

namespace interlink::links {
namespace {

using link::channel;
using caller_ptr = std::shared_ptr<spdy::connection>;
/// By the header `streamType`.
using stream_ids = std::map<std::string, std::uint32_t, std::less<>>;

/// Closing first could reset the connection, and lose what the caller has not read yet.
constexpr duration close_timeout = 60s;
constexpr std::size_t max_size_message = 256;

std::uint32_t id_of(const stream_ids& ids, std::string_view type) {
  const auto found = ids.find(type);
  return found != ids.end() ? found->second : 0;
}

task<std::optional<stream_ids>> await_streams(caller_ptr caller, command_streams announced) {
  strings missing{"error"};
  if (announced.input) missing.emplace_back("stdin");
  if (announced.output) missing.emplace_back("stdout");
  if (announced.errors) missing.emplace_back("stderr");
  if (announced.terminal) missing.emplace_back("resize");
  stream_ids ids;
  while (!missing.empty()) {
    auto next = co_await caller->next();
    if (!next) co_return std::nullopt;
    const auto& type = next->headers["streamtype"];
    if (std::erase(missing, type) > 0) ids[type] = next->id;
  }
  co_return ids;
}

/// Each size is a line of JSON. Only the last counts.
std::optional<link::terminal_size> take_terminal_size(std::string& unread) {
  const auto end = unread.rfind('\n');
  const auto lines = split(std::string_view(unread).substr(0, end + 1), "\n");
  unread.erase(0, end + 1);
  keep_end(unread, max_size_message);
  if (lines.empty()) return std::nullopt;
  const auto size = parse_json(lines.back()).and_then([](const json::value& object) {
    const auto side = [&](std::string_view key) {
      return static_cast<std::uint16_t>(field(object, "")[key].number(0, 0, UINT16_MAX));
    };
    return try_parse([&] { return link::terminal_size{side("Width"), side("Height")}; });
  });
  return size ? std::optional(*size) : std::nullopt;
}

task<> copy_input(caller_ptr caller, stream_ids ids, link::stream_ptr pod) {
  bool has_input_ended = false;
  for (std::string sizes;;) {
    auto next = co_await caller->next();
    if (!next) co_return;
    if (next->type == spdy::event::kind::opened) co_return caller->close();
    if (pod->is_open()) caller->close_at(steady_now() + spdy::idle_timeout);
    if (next->id == id_of(ids, "resize")) {
      const auto size = take_terminal_size(sizes += next->bytes);
      if (size) co_await pod->send(channel::resize, link::encode(*size));
    } else if (next->id == id_of(ids, "stdin")) {
      // To the command, an end of its input would make an upload that was cut look whole.
      if (next->type == spdy::event::kind::reset && !has_input_ended) co_return caller->close();
      if (!next->bytes.empty()) co_await pod->send(channel::input, std::move(next->bytes));
      if (next->is_last && !std::exchange(has_input_ended, true)) co_await pod->send(channel::end, "");
    }
  }
}

task<> close_pod_with_caller(caller_ptr caller, link::stream_ptr pod) {
  co_await caller->await_close();
  pod->close();
}

task<link::outcome> copy_output(caller_ptr caller, stream_ids ids, link::stream_ptr pod) {
  for (;;) {
    const auto next = co_await pod->receive();
    const bool is_output = next && (next->on == channel::output || next->on == channel::errors);
    if (!is_output) co_return link::outcome_in(next);
    const auto id = id_of(ids, next->on == channel::output ? "stdout" : "stderr");
    if (id != 0) co_await caller->send(id, next->bytes);
  }
}

task<link::outcome> run_session(caller_ptr caller, stream_ids ids, link::stream_ptr pod) {
  const io::on_exit leave([&pod] { pod->close(); });
  caller->spawn(copy_input(caller, ids, pod));
  caller->spawn(close_pod_with_caller(caller, pod));
  co_return co_await copy_output(caller, ids, pod);
}

/// Without a session the caller's input goes nowhere, but only reading shows that the caller has left.
task<> discard_input(caller_ptr caller) {
  while (caller->is_open()) co_await caller->next();
}

}  // namespace

std::string status_of(const link::outcome& outcome) {
  if (!outcome.error_message.empty())
    return to_text(
        json::object{{"status", "Failure"}, {"reason", "InternalError"}, {"message", outcome.error_message}});
  if (outcome.code == 0) return to_text(json::object{{"status", "Success"}});
  const json::object cause{{"reason", "ExitCode"}, {"message", cat(outcome.code)}};
  json::object status{{"status", "Failure"},
                      {"reason", "NonZeroExitCode"},
                      {"message", cat("the command ended with exit code ", outcome.code)}};
  status["details"].emplace_object()["causes"].emplace_array().emplace_back(cause);
  return to_text(status);
}

task<> serve_command(io::task_group* tasks, command_streams announced, session_opener open_session,
                     std::shared_ptr<io::connection> peer, std::string unread) {
  const auto caller = spdy::connection::take_over(*tasks, std::move(peer), std::move(unread));
  const io::on_exit leave([&caller] { caller->close(); });
  const auto ids = co_await await_streams(caller, announced);
  if (!ids) co_return;
  caller->close_at(steady_now() + spdy::idle_timeout);

  const auto pod = co_await open_session();
  link::outcome outcome;
  if (pod) {
    outcome = co_await run_session(caller, *ids, *pod);
  } else {
    outcome.error_message = pod.error().message;
    caller->spawn(discard_input(caller));
  }
  const auto status = status_of(outcome);
  co_await caller->send(id_of(*ids, "error"), status);
  caller->close_at(steady_now() + close_timeout);
  for (const auto& [type, id] : *ids) co_await caller->finish(id);
  co_await caller->await_close();
}

}  // namespace interlink::links
