#include "runner/pod/shim_client.hpp"

#include <csignal>

#include "common/util/stored.hpp"

namespace interlink::runner {
namespace {

constexpr duration session_start_timeout = 30s;
constexpr std::size_t max_unsent_bytes = 4 << 20;
constexpr std::size_t max_response_bytes = 128 << 10;

}  // namespace

shim_client::shim_client(io::task_group& tasks, io::stream socket) : tasks_(&tasks), socket_(std::move(socket)) {
  if (socket_.is_open()) socket_.accept_descriptors();
}

void shim_client::close() {
  socket_.close();
  responded_.notify_all();
}

void shim_client::start(const shim::start_request& request) { send_line(stored::encode(request)); }

void shim_client::send(const shim::request& request) { send_line(stored::encode(request)); }

void shim_client::send_line(const std::string& line) {
  // A shim that reads nothing has been frozen, and a kill has a deadline of its own.
  if (unsent_.size() > max_unsent_bytes) return;
  unsent_ += line + "\n";
  if (std::exchange(is_writing_, true)) return;
  const auto self = shared_from_this();
  tasks_->spawn("a request to a shim", write_queue(self), [self] { self->close(); });
}

task<> shim_client::write_queue(std::shared_ptr<shim_client> self) {
  while (!self->unsent_.empty()) co_await self->socket_.write(std::exchange(self->unsent_, {}));
  self->is_writing_ = false;
}

task<std::optional<shim::response>> shim_client::next_main_response() {
  for (;;) {
    const auto line = co_await socket_.read_line(max_response_bytes);
    if (!line) co_return std::nullopt;
    auto response = stored::decode<shim::response>(*line);
    if (!response) continue;
    if (response->id == shim::main_process_id) co_return std::move(*response);
    record(std::move(*response));
  }
}

process_streams shim_client::take_streams() const {
  process_streams streams;
  for (auto* each : {&streams.input, &streams.output, &streams.errors}) *each = io::stream(socket_.take_descriptor());
  return streams;
}

void shim_client::record(shim::response response) {
  // The descriptors are taken in any case, or the next session would get them.
  std::optional<process_streams> streams;
  if (response.type == shim::response_type::started) streams = take_streams();
  const auto found = pending_.find(response.id);
  if (found == pending_.end()) return;
  if (streams) {
    found->second.streams = std::move(streams);
  } else {
    found->second.last = std::move(response);
  }
  responded_.notify_all();
}

task<std::uint32_t> shim_client::send_and_wait(shim::request request, instant deadline) {
  request.id = ++last_id_;
  const auto& pending = pending_[request.id];
  send(request);
  while (!pending.last && !pending.streams && is_open() && steady_now() < deadline)
    co_await responded_.wait_until(deadline);
  co_return request.id;
}

std::optional<shim::response> shim_client::finish(std::uint32_t id) {
  return std::move(pending_.extract(id).mapped().last);
}

task<std::optional<shim::response>> shim_client::call(shim::request request, instant deadline) {
  const auto id = co_await send_and_wait(std::move(request), deadline);
  co_return finish(id);
}

task<probe::outcome> shim_client::exec(strings command, instant deadline) {
  // A probe may outlast the run.
  const auto self = shared_from_this();
  shim::request request{.command = std::move(command)};
  const auto id = co_await send_and_wait(std::move(request), deadline);
  const auto last = finish(id);
  if (!last && !is_open()) co_return probe::outcome{probe::grade::error, "the container has stopped"};
  if (!last) {
    send({.id = id, .signal = SIGKILL});
    co_return probe::outcome{probe::grade::failure, "the command timed out"};
  }
  const bool has_run = last->type == shim::response_type::exited;
  if (has_run && last->code == 0) co_return probe::outcome{};
  const auto message = has_run ? cat("the command exited with code ", last->code) : "the command could not be started";
  co_return probe::outcome{probe::grade::failure, message, one_line(last->text, 400)};
}

task<result<shim_client::session>> shim_client::start_session(strings command, bool terminal) {
  shim::request request{.command = std::move(command), .is_session = true, .terminal = terminal};
  const auto id = co_await send_and_wait(std::move(request), steady_now() + session_start_timeout);
  if (const auto streams = pending_[id].streams) co_return session{id, *streams};
  kill_session(id);
  const auto last = finish(id);
  if (!last) co_return fail("the container does not answer");
  co_return fail("the command could not be started: " + last->text);
}

task<int> shim_client::await_session(std::uint32_t id) {
  while (!pending_[id].last && is_open()) co_await responded_.wait_until();
  const auto last = finish(id);
  co_return last ? last->code : 128 + SIGKILL;
}

void shim_client::kill_session(std::uint32_t id) {
  if (pending_.contains(id)) send({.id = id, .signal = SIGKILL});
}

}  // namespace interlink::runner
