#include "common/packet_link/link.hpp"

#include <netinet/tcp.h>

namespace interlink::packet_link {
namespace {

/// Under the 60 s after which a usual Ingress drops a silent connection.
constexpr duration ping_period = 20s;
constexpr duration max_silence = 75s;
/// A path that has swallowed packets for this long is given up, so that another can be tried.
constexpr duration max_unacknowledged = 20s;
/// Of one write. It is also what the kernel may hold unsent, where it would wait beyond the queue's reach.
constexpr int batch_bytes = 128 << 10;
constexpr std::uint32_t pings_share = 0;

void tune(const io::stream& socket) {
  const auto set = [&socket](int name, int value) {
    setsockopt(socket.descriptor(), IPPROTO_TCP, name, &value, sizeof value);
  };
  set(TCP_NODELAY, 1);
  set(TCP_NOTSENT_LOWAT, batch_bytes);
  set(TCP_USER_TIMEOUT, static_cast<int>(max_unacknowledged / 1ms));
}

}  // namespace

link::link(std::shared_ptr<io::connection> peer, options chosen)
    : peer_(std::move(peer)), options_(std::move(chosen)), queue_(options_.queue) {
  tune(peer_->socket());
}

task<> link::run(std::shared_ptr<link> self, std::function<void(const message&)> take) {
  const io::on_exit leave([&self] { self->end(); });
  if (self->options_.sends_pings) self->tasks_.spawn("a packet link", keep_alive(self));
  const std::function<void(const message&)> handle = [&](const message& next) {
    if (next.type == message_type::ping) return self->send({.type = message_type::pong}, pings_share);
    if (next.type != message_type::pong && !self->has_ended_) take(next);
  };
  message_reader reader(self->options_.max_payload);
  for (instant last_read; !self->has_ended_;) {
    // Setting a timer for each read would cost more than the read.
    if (const auto now = steady_now(); now > last_read + 1s) {
      last_read = now;
      self->peer_->socket().close_at(now + max_silence);
    }
    const auto bytes = co_await self->peer_->read();
    if (bytes.empty() || !reader.feed(bytes, handle)) break;
  }
}

void link::send(const message& next, std::uint32_t share) {
  if (has_ended_) return;
  queue_.push(share, encode(next), steady_now());
  report_drops();
  start_writing();
}

void link::send_settings(std::string_view json) {
  if (has_ended_) return;
  settings_ = encode({.type = message_type::settings, .payload = json});
  start_writing();
}

/// On a later turn of the loop, so that the packets of one read leave together.
void link::start_writing() {
  if (std::exchange(is_writing_, true)) return;
  const auto self = shared_from_this();
  tasks_.spawn("a packet link", write_queue(self), [self] { self->end(); });
}

void link::report_drops() {
  const auto count = queue_.take_drop_count();
  if (count > 0 && options_.count_drops) options_.count_drops(count);
}

task<> link::write_queue(std::shared_ptr<link> self) {
  while (!self->settings_.empty() || !self->queue_.empty()) {
    auto batch = std::exchange(self->settings_, {});
    if (batch.empty()) batch = self->queue_.take(batch_bytes, steady_now());
    self->report_drops();
    if (batch.empty()) continue;
    const bool is_written = co_await self->peer_->write(std::move(batch));
    if (!is_written) co_return self->end();
  }
  self->is_writing_ = false;
}

task<> link::keep_alive(std::shared_ptr<link> self) {
  while (!self->has_ended_) {
    co_await io::sleep_for(ping_period);
    self->send({.type = message_type::ping}, pings_share);
  }
}

void link::end() {
  has_ended_ = true;
  is_writing_ = false;
  tasks_.cancel();
  peer_->socket().close();
}

}  // namespace interlink::packet_link
