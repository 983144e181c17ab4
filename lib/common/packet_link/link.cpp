#include "common/packet_link/link.hpp"

#include <netinet/tcp.h>

#include <algorithm>
#include <array>

namespace interlink::packet_link {
namespace {

/// Under the 60 s after which a usual Ingress drops a silent connection.
constexpr duration ping_period = 20s;
constexpr duration max_silence = 75s;
/// A path that has swallowed packets for this long is given up, so that another can be tried.
constexpr duration max_unacknowledged = 20s;
/// What has been handed to the kernel waits beyond the queue's reach. So one write, and what the kernel may hold
/// unsent, are as much as the link carries in this time, within these bounds.
constexpr duration batch_time = 2ms;
constexpr std::size_t min_batch_bytes = 32 << 10;
constexpr std::size_t max_batch_bytes = 512 << 10;
constexpr duration rate_period = 50ms;
constexpr std::uint32_t pings_share = 0;

void set_tcp_option(const io::stream& socket, int name, std::int64_t value) {
  const auto number = static_cast<int>(value);
  setsockopt(socket.descriptor(), IPPROTO_TCP, name, &number, sizeof number);
}

/// BBR spreads each burst over the time that the mean rate would take, which the TCP inside sees as a slow wire. That
/// is worth it on a long or lossy path, but not within one site. Every user may choose Reno.
void avoid_pacing_on_short_path(const io::stream& socket) {
  constexpr duration short_round_trip = 2ms;
  constexpr std::string_view unpaced = "reno";
  std::array<char, 16> algorithm{};
  socklen_t size = algorithm.size() - 1;
  getsockopt(socket.descriptor(), IPPROTO_TCP, TCP_CONGESTION, algorithm.data(), &size);
  if (!std::string_view(algorithm.data()).starts_with("bbr")) return;
  tcp_info state{};
  size = sizeof state;
  const bool is_measured = getsockopt(socket.descriptor(), IPPROTO_TCP, TCP_INFO, &state, &size) == 0;
  if (is_measured && state.tcpi_rtt * 1us < short_round_trip)
    setsockopt(socket.descriptor(), IPPROTO_TCP, TCP_CONGESTION, unpaced.data(), unpaced.size());
}

}  // namespace

link::link(std::shared_ptr<io::connection> peer, options chosen)
    : peer_(std::move(peer)), options_(std::move(chosen)), queue_(options_.queue) {
  set_tcp_option(peer_->socket(), TCP_NODELAY, 1);
  set_tcp_option(peer_->socket(), TCP_USER_TIMEOUT, max_unacknowledged / 1ms);
  set_batch_size(min_batch_bytes);
  avoid_pacing_on_short_path(peer_->socket());
}

void link::set_batch_size(std::size_t bytes) {
  bytes = std::clamp(bytes, min_batch_bytes, max_batch_bytes);
  if (std::exchange(batch_bytes_, bytes) != bytes)
    set_tcp_option(peer_->socket(), TCP_NOTSENT_LOWAT, static_cast<std::int64_t>(bytes));
}

void link::follow_rate(std::size_t written, instant now) {
  period_bytes_ += written;
  const auto elapsed = now - period_began_;
  if (elapsed < rate_period) return;
  set_batch_size(period_bytes_ / static_cast<std::size_t>(elapsed / batch_time));
  period_began_ = now;
  period_bytes_ = 0;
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
    const auto now = steady_now();
    auto batch = std::exchange(self->settings_, {});
    if (batch.empty()) batch = self->queue_.take(self->batch_bytes_, now);
    self->follow_rate(batch.size(), now);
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
