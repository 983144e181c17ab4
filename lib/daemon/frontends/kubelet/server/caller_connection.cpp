#include "daemon/frontends/kubelet/server/caller_connection.hpp"

namespace interlink::links {
namespace {

constexpr duration session_heartbeat_period = 5s;

}  // namespace

void caller_connection::start() {
  spawn(send_heartbeats(shared_from_this()));
  spawn(watch_deadline(shared_from_this()));
}

void caller_connection::spawn(task<> work) {
  tasks_->spawn("a session", std::move(work), [self = shared_from_this()] { self->close(); });
}

/// While a pod takes no input nothing is read here, so only a write can show that the peer has left.
task<> caller_connection::send_heartbeats(std::shared_ptr<caller_connection> self) {
  while (self->is_open()) {
    co_await self->closed_.wait_until(steady_now() + session_heartbeat_period);
    co_await self->write(self->encode_heartbeat());
  }
}

task<> caller_connection::watch_deadline(std::shared_ptr<caller_connection> self) {
  while (self->is_open() && steady_now() < self->deadline_)
    co_await self->closed_.wait_until(steady_now() + session_heartbeat_period);
  self->close();
}

task<std::string> caller_connection::read() {
  if (!unread_.empty()) co_return std::exchange(unread_, {});
  co_return co_await peer_->read();
}

task<bool> caller_connection::send(std::uint32_t stream, std::string_view bytes) {
  close_at(steady_now() + session_idle_timeout);
  return write(encode_data(stream, bytes));
}

task<bool> caller_connection::write(std::string frame) {
  if (has_written_last_) co_return false;
  const auto lock = co_await writing_.acquire();
  const bool is_written = co_await peer_->write(std::move(frame));
  if (!is_written) close();
  co_return is_written;
}

task<> caller_connection::write_last(std::string frame) {
  if (std::exchange(has_written_last_, true)) co_return;
  const auto lock = co_await writing_.acquire();
  const bool is_written = co_await peer_->write(std::move(frame));
  if (!is_written) close();
}

void caller_connection::close() {
  peer_->socket().close();
  closed_.notify_all();
}

task<> caller_connection::await_close() {
  while (is_open()) co_await closed_.wait_until();
}

}  // namespace interlink::links
