#include "daemon/frontends/kubelet/server/spdy_connection.hpp"

#include "common/util/bytes.hpp"

namespace interlink::links::spdy {
namespace {

constexpr duration ping_period = 5s;
/// A server's are even.
constexpr std::uint32_t own_ping = 2;
constexpr std::uint32_t cancel_status = 5;

}  // namespace

std::shared_ptr<connection> connection::take_over(io::task_group& tasks, std::shared_ptr<io::connection> peer,
                                                  std::string unread) {
  std::shared_ptr<connection> self(new connection(tasks, std::move(peer), std::move(unread)));
  self->spawn(send_pings(self));
  self->spawn(watch_deadline(self));
  return self;
}

void connection::spawn(task<> work) {
  tasks_->spawn("a session", std::move(work), [self = shared_from_this()] { self->close(); });
}

/// While a pod takes no input nothing is read here, so only a write can show that the peer has left.
task<> connection::send_pings(std::shared_ptr<connection> self) {
  while (self->is_open()) {
    co_await self->closed_.wait_until(steady_now() + ping_period);
    co_await self->write(control_frame(control_type::ping, own_ping));
  }
}

task<> connection::watch_deadline(std::shared_ptr<connection> self) {
  while (self->is_open() && steady_now() < self->deadline_)
    co_await self->closed_.wait_until(steady_now() + ping_period);
  self->close();
}

task<std::optional<event>> connection::next() {
  while (is_open()) {
    if (events_.empty()) {
      auto bytes = std::exchange(unread_, {});
      if (bytes.empty()) bytes = co_await peer_->read();
      auto found = frames_.feed(bytes);
      if (bytes.empty() || !found) break;
      std::ranges::move(*found, std::back_inserter(events_));
      continue;
    }
    auto oldest = std::move(events_.front());
    events_.pop_front();
    if (oldest.type == event::kind::opened)
      co_await write(control_frame(control_type::syn_reply, oldest.id, replies_.write({})));
    if (oldest.type != event::kind::ping) co_return oldest;
    if (oldest.id != own_ping) co_await write(control_frame(control_type::ping, oldest.id));
  }
  close();
  co_return std::nullopt;
}

task<bool> connection::send(std::uint32_t stream, std::string_view bytes) {
  close_at(steady_now() + idle_timeout);
  return write(data_frame(stream, bytes, false));
}

task<bool> connection::reset(std::uint32_t stream) {
  std::string status;
  append_big_endian(status, cancel_status, 4);
  return write(control_frame(control_type::reset, stream, status));
}

task<bool> connection::write(std::string frame) {
  const auto lock = co_await writing_.acquire();
  const bool is_written = co_await peer_->write(std::move(frame));
  if (!is_written) close();
  co_return is_written;
}

void connection::close() {
  peer_->socket().close();
  closed_.notify_all();
}

task<> connection::await_close() {
  while (is_open()) co_await closed_.wait_until();
}

}  // namespace interlink::links::spdy
