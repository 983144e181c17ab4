#include "common/link/multiplexer.hpp"

#include <algorithm>
#include <ranges>

#include "common/io/quota.hpp"
#include "common/util/bytes.hpp"

namespace interlink::link {
namespace {

/// Under the 60 s after which a usual Ingress drops a silent connection.
constexpr duration ping_period = 20s;
constexpr duration max_silence = 75s;
/// Senders wait while the outbox is above the first. Only a peer that never reads can take it to the second.
constexpr std::size_t full_outbox = 128 << 10;
constexpr std::size_t max_outbox = 1 << 20;

/// What a chunk takes of the window. An empty one needs memory too.
std::size_t cost_of(std::string_view payload) { return payload.size() + 128; }

std::string encode_amount(std::size_t amount) {
  std::string bytes;
  append_big_endian(bytes, amount, 4);
  return bytes;
}

}  // namespace

stream::stream(std::shared_ptr<multiplexer> owner, std::uint32_t id, std::size_t window)
    : owner_(std::move(owner)), id_(id), window_(window), credit_(window), peers_credit_(window) {
  owner_->streams_[id] = this;
}

task<bool> stream::send(channel on, std::string bytes, instant deadline) {
  for (std::string_view rest = bytes;;) {
    const auto payload = take_front(rest, max_payload);
    while (is_open_ && (credit_ < cost_of(payload) || owner_->outbox_.size() > full_outbox)) {
      if (!co_await changed_.wait_until(deadline)) co_return false;
    }
    if (!is_open_) co_return false;
    credit_ -= cost_of(payload);
    last_send_ = ++owner_->sends_;
    owner_->queue({packet_type::data, on, id_, payload});
    if (rest.empty()) co_return true;
  }
}

task<std::optional<chunk>> stream::receive(instant deadline) {
  while (is_open_ && inbox_.empty()) {
    if (!co_await changed_.wait_until(deadline)) break;
  }
  if (inbox_.empty()) co_return std::nullopt;
  auto oldest = std::move(inbox_.front());
  inbox_.pop_front();
  uncredited_ += cost_of(oldest.bytes);
  if (is_open_ && uncredited_ >= window_ / 4) {
    peers_credit_ += uncredited_;
    owner_->queue(
        {.type = packet_type::credit, .stream = id_, .payload = encode_amount(std::exchange(uncredited_, 0))});
  }
  co_return oldest;
}

task<> stream::await_close() {
  while (is_open_) co_await changed_.wait_until();
}

void stream::close() {
  inbox_.clear();
  if (!is_open_) return;
  mark_closed();
  owner_->queue({.type = packet_type::close, .stream = id_});
}

void stream::mark_closed() {
  is_open_ = false;
  owner_->streams_.erase(id_);
  changed_.notify_all();
}

result<> stream::handle_packet(const packet& next) {
  if (next.type == packet_type::close) {
    mark_closed();
  } else if (next.type == packet_type::credit) {
    credit_ += read_big_endian(next.payload);
    if (credit_ > window_) return fail("a stream has more credit than its window", fault::malformed);
  } else {
    if (cost_of(next.payload) > peers_credit_) return fail("a stream has overrun its window", fault::malformed);
    peers_credit_ -= cost_of(next.payload);
    inbox_.push_back({next.on, std::string(next.payload)});
  }
  changed_.notify_all();
  return {};
}

result<stream_ptr> multiplexer::open(std::size_t window) {
  if (has_ended_) return fail("the link has gone down", fault::unavailable);
  if (streams_.size() >= max_streams) {
    ++io::limit_counter("link_streams");
    return fail(cat("the link carries ", max_streams, " streams already"), fault::unavailable);
  }
  ++last_id_;
  while (streams_.contains(last_id_)) ++last_id_;
  queue({.type = packet_type::open, .stream = last_id_, .payload = encode_amount(window)});
  return std::make_shared<stream>(shared_from_this(), last_id_, window);
}

result<> multiplexer::handle_open(const packet& next) {
  const auto window = read_big_endian(next.payload);
  const bool has_room = streams_.size() < max_streams && !streams_.contains(next.stream);
  if (!accept_ || !has_room || window < small_window || window > large_window)
    return fail("a stream was opened against the rules", fault::malformed);
  accept_(std::make_shared<stream>(shared_from_this(), next.stream, window));
  return {};
}

result<> multiplexer::handle_packet(const packet& next) {
  if (next.type == packet_type::open) return handle_open(next);
  if (next.type == packet_type::ping && outbox_.empty()) queue({.type = packet_type::pong});
  if (next.type == packet_type::ping || next.type == packet_type::pong) return {};
  // This side may have closed the stream while the packet was on its way.
  const auto found = streams_.find(next.stream);
  return found != streams_.end() ? found->second->handle_packet(next) : result<>();
}

result<> multiplexer::take_input(std::string_view bytes) {
  if (outbox_.size() > max_outbox) return fail("the peer reads nothing", fault::malformed);
  return packets_.feed(bytes, [this](const packet& next) { return handle_packet(next); });
}

/// The first few fill the outbox again, so the stream that has waited longest goes first.
void multiplexer::wake_senders() {
  const auto all = std::views::values(streams_);
  std::vector<stream*> oldest_first(all.begin(), all.end());
  std::ranges::sort(oldest_first, {}, &stream::last_send_);
  for (auto* each : oldest_first) each->changed_.notify_all();
}

void multiplexer::spawn(task<> work) {
  tasks_.spawn("a link", std::move(work), [self = shared_from_this()] { self->end(); });
}

std::string multiplexer::take_output() {
  if (outbox_.size() > full_outbox) wake_senders();
  std::string bytes;
  bytes.swap(outbox_);
  return bytes;
}

void multiplexer::queue(const packet& next) {
  if (has_ended_) return;
  append_packet(outbox_, next);
  if (peer_ && !std::exchange(is_writing_, true)) spawn(write_outbox(shared_from_this()));
}

task<> multiplexer::write_outbox(std::shared_ptr<multiplexer> self) {
  while (!self->outbox_.empty()) {
    const bool is_written = co_await self->peer_->write(self->take_output());
    // What the peer sent before it left is still to be read.
    if (!is_written) self->outbox_.clear();
  }
  self->is_writing_ = false;
}

task<> multiplexer::keep_alive(std::shared_ptr<multiplexer> self) {
  while (!self->has_ended_) {
    co_await io::sleep_for(ping_period);
    self->queue({.type = packet_type::ping});
  }
}

task<> multiplexer::run(std::shared_ptr<multiplexer> self, std::shared_ptr<io::connection> peer, bool has_dialled) {
  const io::on_exit leave([&self] { self->end(); });
  self->peer_ = peer;
  self->is_writing_ = true;
  self->spawn(write_outbox(self));
  if (has_dialled) self->spawn(keep_alive(self));
  for (instant last_read; !self->has_ended_;) {
    // Setting a timer for each read would cost more than the read.
    if (const auto now = steady_now(); now > last_read + 1s) {
      last_read = now;
      peer->socket().close_at(now + max_silence);
    }
    const auto bytes = co_await peer->read();
    if (bytes.empty() || self->has_ended_ || !self->take_input(bytes)) break;
  }
}

void multiplexer::end() {
  has_ended_ = true;
  tasks_.cancel();
  is_writing_ = false;
  outbox_.clear();
  if (peer_) peer_->socket().close();
  while (!streams_.empty()) streams_.begin()->second->mark_closed();
}

}  // namespace interlink::link
