#include "runner/gateway/tcp_relay.hpp"

#include <netinet/tcp.h>

#include "common/io/sockets.hpp"
#include "runner/gateway/socket_options.hpp"

namespace interlink::gateway {
namespace {

/// How much one connection moves before the others get their turn.
constexpr std::size_t relay_block_size = 256 << 10;
/// How long the other side has to read what came before a reset.
constexpr duration reset_delay = 1s;

/// The pod's own keep-alives end at the gateway, so these stand in for them: they keep a firewall's state fresh, and
/// give a silent peer up after 16 minutes, as Linux does with data that is not acknowledged. Towards the pod they find
/// a socket that was closed and has since been forgotten.
void tune_for_relay(const io::stream& socket) {
  const int descriptor = socket.descriptor();
  set_option(descriptor, IPPROTO_TCP, TCP_NODELAY, 1);
  set_option(descriptor, SOL_SOCKET, SO_OOBINLINE, 1);
  set_option(descriptor, SOL_SOCKET, SO_KEEPALIVE, 1);
  set_option(descriptor, IPPROTO_TCP, TCP_KEEPIDLE, 60);
  set_option(descriptor, IPPROTO_TCP, TCP_KEEPINTVL, 30);
  set_option(descriptor, IPPROTO_TCP, TCP_KEEPCNT, 30);
}

}  // namespace

tcp_relay::tcp_relay(io::stream pod, io::stream outside) : pod_{std::move(pod)}, outside_{std::move(outside)} {
  tune_for_relay(pod_.socket);
  tune_for_relay(outside_.socket);
}

tcp_relay::~tcp_relay() {  // NOLINT(bugprone-exception-escape): closing a socket does not throw
  if (!pod_.has_ended) reset_both();
}

void tcp_relay::reset_both() const {
  pod_.socket.reset();
  outside_.socket.reset();
}

void tcp_relay::pass_end(end& from, end& to) {
  if (from.is_reset) return reset_both();
  shutdown(to.socket.descriptor(), SHUT_WR);
  from.has_ended = true;
  if (!to.has_ended) return;
  from.socket.close();
  to.socket.close();
}

tcp_relay::progress tcp_relay::move_bytes(end& from, end& to) {
  // One for all connections, which take turns on the loop.
  static std::array<char, relay_block_size> block;
  const auto available = recv(from.socket.descriptor(), block.data(), block.size(), MSG_PEEK);
  if (available < 0 && errno == EAGAIN) return progress::moved_all;
  if (available < 0) reset_both();
  if (available == 0) pass_end(from, to);
  if (available <= 0) return progress::stopped;

  const auto sent = send(to.socket.descriptor(), block.data(), static_cast<std::size_t>(available), MSG_NOSIGNAL);
  if (sent < 0 && errno == EAGAIN) return progress::destination_is_full;
  if (sent < 0) {
    // EPIPE follows an orderly close, whose FIN is still to be passed on before the reset.
    to.is_reset = errno != EPIPE;
    io::set_abortive_close(from.socket.descriptor(), true);
    from.socket.close_at(steady_now() + (to.has_ended ? 0s : reset_delay));
    return progress::stopped;
  }
  // With MSG_TRUNC, TCP discards the bytes without a copy.
  recv(from.socket.descriptor(), block.data(), static_cast<std::size_t>(sent), MSG_TRUNC);
  if (sent < available) return progress::destination_is_full;
  return std::cmp_less(available, block.size()) ? progress::moved_all : progress::moved_some;
}

task<> tcp_relay::carry_from(side source) {
  auto& from = source == side::pod ? pod_ : outside_;
  auto& to = source == side::pod ? outside_ : pod_;
  for (bool is_open = true; is_open;) {
    switch (move_bytes(from, to)) {
      case progress::moved_some: co_await io::yield(); break;
      case progress::moved_all: is_open = co_await from.socket.await_readable(); break;
      case progress::destination_is_full: is_open = co_await to.socket.await_writable(); break;
      case progress::stopped: co_return;
    }
  }
  reset_both();
}

task<> tcp_relay::await_end(side source) {
  const auto& from = source == side::pod ? pod_ : outside_;
  const bool has_hung_up = co_await from.socket.await_hang_up();
  const bool is_closed = !has_hung_up;
  const bool is_orderly = pod_.has_ended && outside_.has_ended;
  if (is_orderly) co_return;
  if (is_closed || take_error(from.socket.descriptor()) != 0) reset_both();
}

}  // namespace interlink::gateway
