#include "daemon/frontends/kubelet/server/remote_command.hpp"

#include "daemon/frontends/kubelet/server/channel_connection.hpp"

namespace interlink::links {
namespace {

using link::channel;
using caller_ptr = std::shared_ptr<caller_connection>;

constexpr std::size_t max_size_message = 256;

/// The numbers of those streams that the caller has.
struct stream_ids {
  std::optional<std::uint32_t> input;
  std::optional<std::uint32_t> output;
  std::optional<std::uint32_t> errors;
  std::optional<std::uint32_t> resize;
  std::uint32_t status = 0;

  [[nodiscard]] std::vector<std::uint32_t> all() const {
    std::vector<std::uint32_t> present{status};
    for (const auto& id : {input, output, errors, resize}) {
      if (id) present.push_back(*id);
    }
    return present;
  }
};

stream_ids channels_of(command_streams announced) {
  stream_ids ids{.status = 3};
  if (announced.input) ids.input = 0;
  if (announced.output) ids.output = 1;
  if (announced.errors) ids.errors = 2;
  if (announced.terminal) ids.resize = 4;
  return ids;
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
    if (std::erase(missing, type) == 0) continue;
    if (type == "error") ids.status = next->id;
    if (type == "stdin") ids.input = next->id;
    if (type == "stdout") ids.output = next->id;
    if (type == "stderr") ids.errors = next->id;
    if (type == "resize") ids.resize = next->id;
  }
  co_return ids;
}

/// Each size is a flat JSON object, with or without a newline after it. Only the last counts.
std::optional<link::terminal_size> take_terminal_size(std::string& unread) {
  const auto whole_objects = unread.substr(0, unread.rfind('}') + 1);
  unread.erase(0, whole_objects.size());
  keep_end(unread, max_size_message);
  const auto last = whole_objects.rfind('{');
  if (last == std::string::npos) return std::nullopt;
  const auto size = parse_json(lowercase(whole_objects.substr(last))).and_then([](const json::value& object) {
    const auto side = [&](std::string_view key) {
      return static_cast<std::uint16_t>(field(object, "")[key].number(0, 0, UINT16_MAX));
    };
    return try_parse([&] { return link::terminal_size{side("width"), side("height")}; });
  });
  return size ? std::optional(*size) : std::nullopt;
}

task<> copy_input(caller_ptr caller, stream_ids ids, link::stream_ptr pod) {
  bool has_input_ended = false;
  for (std::string sizes;;) {
    auto next = co_await caller->next();
    if (!next) co_return;
    if (next->type == stream_event::kind::opened) co_return caller->close();
    if (pod->is_open()) caller->close_at(steady_now() + session_idle_timeout);
    if (next->id == ids.resize) {
      const auto size = take_terminal_size(sizes += next->bytes);
      if (size) co_await pod->send(channel::resize, link::encode(*size));
    } else if (next->id == ids.input && !has_input_ended) {
      // To the command, an end of its input would make an upload that was cut look whole.
      if (next->type == stream_event::kind::reset) co_return caller->close();
      if (!next->bytes.empty()) co_await pod->send(channel::input, std::move(next->bytes));
      has_input_ended = next->is_last;
      if (has_input_ended) co_await pod->send(channel::end, "");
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
    const auto id = next->on == channel::output ? ids.output : ids.errors;
    if (id) co_await caller->send(*id, next->bytes);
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

std::string exit_code_message(int code) { return cat("the command ended with exit code ", code); }

/// Before version 4 the result is a plain message, and a success has none.
std::string plain_result_of(const link::outcome& outcome) {
  if (!outcome.error_message.empty() || outcome.code == 0) return outcome.error_message;
  return exit_code_message(outcome.code);
}

using result_encoder = std::string (*)(const link::outcome&);

/// From when the caller has its streams until the connection has closed.
task<> serve_streams(caller_ptr caller, stream_ids ids, session_opener open_session, result_encoder encode_result) {
  caller->close_at(steady_now() + session_idle_timeout);
  const auto pod = co_await open_session();
  link::outcome outcome;
  if (pod) {
    outcome = co_await run_session(caller, ids, *pod);
  } else {
    outcome.error_message = pod.error().message;
    caller->spawn(discard_input(caller));
  }
  const auto status = encode_result(outcome);
  if (!status.empty()) co_await caller->send(ids.status, status);
  caller->close_at(steady_now() + session_close_timeout);
  co_await caller->end_session(ids.all());
  co_await caller->await_close();
}

}  // namespace

std::string status_of(const link::outcome& outcome) {
  if (!outcome.error_message.empty())
    return to_text(
        json::object{{"status", "Failure"}, {"reason", "InternalError"}, {"message", outcome.error_message}});
  if (outcome.code == 0) return to_text(json::object{{"status", "Success"}});
  const json::object cause{{"reason", "ExitCode"}, {"message", cat(outcome.code)}};
  json::object status{
      {"status", "Failure"}, {"reason", "NonZeroExitCode"}, {"message", exit_code_message(outcome.code)}};
  status["details"].emplace_object()["causes"].emplace_array().emplace_back(cause);
  return to_text(status);
}

task<> serve_command(io::task_group* tasks, command_streams announced, session_opener open_session,
                     std::shared_ptr<io::connection> peer, std::string unread) {
  const auto caller = spdy::connection::take_over(*tasks, std::move(peer), std::move(unread));
  const io::on_exit leave([&caller] { caller->close(); });
  const auto ids = co_await await_streams(caller, announced);
  if (ids) co_await serve_streams(caller, *ids, std::move(open_session), status_of);
}

task<> serve_websocket_command(io::task_group* tasks, channels::subprotocol spoken, command_streams announced,
                               session_opener open_session, std::shared_ptr<io::connection> peer, std::string unread) {
  const auto caller = channels::connection::take_over(*tasks, spoken, std::move(peer), std::move(unread));
  const io::on_exit leave([&caller] { caller->close(); });
  const auto ids = channels_of(announced);
  // Clients wait for an empty message on the first channel that they can read. One that has gone is to start nothing.
  const bool is_there = co_await caller->send(ids.output.value_or(ids.errors.value_or(ids.status)), "");
  const result_encoder encode_result = spoken.version >= 4 ? status_of : plain_result_of;
  if (is_there) co_await serve_streams(caller, ids, std::move(open_session), encode_result);
}

}  // namespace interlink::links
