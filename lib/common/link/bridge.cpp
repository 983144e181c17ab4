#include "common/link/bridge.hpp"

#include <linux/sockios.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include "common/io/cancel_scope.hpp"
#include "common/io/sockets.hpp"
#include "common/link/messages.hpp"

namespace interlink::link {
namespace {

/// How long the socket may take to accept what was left when the stream closed.
constexpr duration linger_timeout = 60s;
constexpr duration flush_poll_period = 10ms;

/// The two ends that are bridged. A direction that ends cleanly sends `channel::end`. A stream that closes without that
/// has been cut.
struct bridge_ends {
  io::stream socket;
  stream_ptr peer;
  bool is_reading = true;  // from the socket
  bool is_writing = true;  // to it

  void close_if_done() const {
    if (!is_reading && !is_writing) peer->close();
  }
};

task<> copy_to_stream(std::shared_ptr<bridge_ends> self, channel outgoing) {
  for (;;) {
    auto bytes = co_await self->socket.read();
    if (bytes.empty()) break;
    const bool is_sent = co_await self->peer->send(outgoing, std::move(bytes));
    if (!is_sent) co_return;
  }
  if (self->socket.was_cut()) co_return self->peer->close();
  const bool is_end_sent = co_await self->peer->send(channel::end, "");
  if (!is_end_sent) co_return;
  self->is_reading = false;
  self->close_if_done();
}

task<> limit_lingering(std::shared_ptr<bridge_ends> self) {
  co_await self->peer->await_close();
  self->socket.close_at(steady_now() + linger_timeout);
}

/// A reset discards what the kernel has not sent yet, which may be the peer's last bytes.
task<> await_flush(io::stream socket) {
  const auto has_unsent_bytes = [&socket] {
    int count = 0;
    const bool is_connected = ::send(socket.descriptor(), "", 0, MSG_NOSIGNAL) == 0;
    return is_connected && ioctl(socket.descriptor(), SIOCOUTQ, &count) == 0 && count > 0;
  };
  // The socket's deadline bounds this.
  while (has_unsent_bytes()) co_await io::sleep_for(flush_poll_period);
}

}  // namespace

task<std::string> bridge(io::stream socket, stream_ptr peer, channel outgoing) {
  const auto self = std::make_shared<bridge_ends>(socket, peer);
  const auto close_both = [self] {
    self->socket.close();
    self->peer->close();
  };
  const io::on_exit leave(close_both);
  // Until the end has come in order, every way of closing is a reset: the deadline, an exception, this process's death.
  io::set_abortive_close(socket.descriptor(), true);
  io::cancel_scope tasks;
  tasks.spawn("a forwarded connection", copy_to_stream(self, outgoing), close_both);
  tasks.spawn("a forwarded connection", limit_lingering(self), close_both);

  std::string error_message;
  bool has_ended_cleanly = false;
  for (bool is_first = true;; is_first = false) {
    auto next = co_await peer->receive();
    if (!next) break;
    if (next->on == channel::outcome) {
      error_message = outcome_in(next).error_message;
      // A connection that was refused has lost nothing.
      if (is_first) has_ended_cleanly = true;
    } else if (next->on == channel::end) {
      has_ended_cleanly = self->is_writing;
      if (has_ended_cleanly) shutdown(socket.descriptor(), SHUT_WR);
      self->is_writing = false;
    } else if (self->is_writing) {
      // If this fails, what the socket's peer sent before it left is still to be read.
      self->is_writing = co_await socket.write(std::move(next->bytes));
    }
    if (has_ended_cleanly) io::set_abortive_close(socket.descriptor(), false);
    self->close_if_done();
  }
  if (!has_ended_cleanly) co_await await_flush(socket);
  co_return error_message;
}

}  // namespace interlink::link
