#include "common/link/bridge.hpp"

#include <linux/sockios.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include "common/link/messages.hpp"
#include "common/io/sockets.hpp"

namespace interlink::link {
namespace {

/// How long the socket may take to accept what was left when the stream closed.
constexpr duration longest_lingering = 60s;
constexpr duration flush_poll_period = 10ms;

/// A direction that ends in order says so on `lane::end`. A stream that closes without that has been cut.
struct crossing {
  os::stream socket;
  stream_ptr peer;
  bool is_reading = true;  // from the socket
  bool is_writing = true;  // to it

  void close_if_done() const {
    if (!is_reading && !is_writing) peer->close();
  }
};

task<> carry_to_the_stream(std::shared_ptr<crossing> self, lane outgoing) {
  for (;;) {
    auto bytes = co_await self->socket.read();
    if (bytes.empty()) break;
    const bool is_sent = co_await self->peer->send(outgoing, std::move(bytes));
    if (!is_sent) co_return;
  }
  if (self->socket.was_cut()) co_return self->peer->close();
  const bool is_told = co_await self->peer->send(lane::end, "");
  if (!is_told) co_return;
  self->is_reading = false;
  self->close_if_done();
}

task<> limit_lingering(std::shared_ptr<crossing> self) {
  co_await self->peer->await_close();
  self->socket.close_at(steady_now() + longest_lingering);
}

/// A reset discards what the kernel has not sent yet, which may be the peer's last words.
task<> await_flush(os::stream socket) {
  const auto has_unsent_bytes = [&socket] {
    int count = 0;
    const bool is_connected = ::send(socket.descriptor(), "", 0, MSG_NOSIGNAL) == 0;
    return is_connected && ioctl(socket.descriptor(), SIOCOUTQ, &count) == 0 && count > 0;
  };
  // The socket's deadline bounds this.
  while (has_unsent_bytes()) co_await os::sleep_for(flush_poll_period);
}

}  // namespace

task<std::string> bridge(os::stream socket, stream_ptr peer, lane outgoing) {
  const auto self = std::make_shared<crossing>(socket, peer);
  const auto close_both = [self] {
    self->socket.close();
    self->peer->close();
  };
  const os::on_exit leave(close_both);
  // Until the end has come in order, every way of closing is a reset: the deadline, an exception, this process's death.
  os::set_abortive_close(socket.descriptor(), true);
  os::spawn_isolated("a forwarded connection", carry_to_the_stream(self, outgoing), close_both);
  os::spawn_isolated("a forwarded connection", limit_lingering(self), close_both);

  std::string problem;
  bool is_whole = false;
  for (bool is_first = true;; is_first = false) {
    auto next = co_await peer->receive();
    if (!next) break;
    if (next->on == lane::outcome) {
      problem = outcome_in(next).problem;
      // A connection that was refused has lost nothing.
      if (is_first) is_whole = true;
    } else if (next->on == lane::end) {
      is_whole = self->is_writing;
      if (is_whole) shutdown(socket.descriptor(), SHUT_WR);
      self->is_writing = false;
    } else if (self->is_writing) {
      // If this fails, what the socket's peer sent before it left is still to be read.
      self->is_writing = co_await socket.write(std::move(next->bytes));
    }
    if (is_whole) os::set_abortive_close(socket.descriptor(), false);
    self->close_if_done();
  }
  if (!is_whole) co_await await_flush(socket);
  co_return problem;
}

}  // namespace interlink::link
