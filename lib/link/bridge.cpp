#include "link/bridge.hpp"

#include <sys/socket.h>

#include "link/messages.hpp"

namespace interlink::link {
namespace {

/// How long the socket may take to accept what was left when the stream closed.
constexpr duration longest_lingering = 60s;

struct crossing {
  os::stream socket;
  stream_ptr peer;
  int open_directions = 2;

  void end_direction() {
    if (--open_directions == 0) peer->close();
  }
};

task<> carry_to_the_stream(std::shared_ptr<crossing> self, lane outgoing) {
  for (bool is_sent = true; is_sent;) {
    auto bytes = co_await self->socket.read();
    if (bytes.empty()) break;
    is_sent = co_await self->peer->send(outgoing, std::move(bytes));
  }
  const bool is_told = co_await self->peer->send(lane::end, "");
  if (is_told) self->end_direction();
}

task<> limit_lingering(std::shared_ptr<crossing> self) {
  co_await self->peer->await_close();
  self->socket.close_at(steady_now() + longest_lingering);
}

}  // namespace

task<std::string> bridge(os::stream socket, stream_ptr peer, lane outgoing) {
  const auto self = std::make_shared<crossing>(socket, peer);
  os::spawn(carry_to_the_stream(self, outgoing));
  os::spawn(limit_lingering(self));
  std::string problem;
  for (bool goes_on = true; goes_on;) {
    auto next = co_await peer->receive();
    if (!next) break;
    if (next->on == lane::outcome) {
      problem = outcome_in(next).problem;
    } else if (next->on == lane::end) {
      shutdown(socket.descriptor(), SHUT_WR);
      self->end_direction();
    } else {
      goes_on = co_await socket.write(std::move(next->bytes));
    }
  }
  socket.close();
  peer->close();
  co_return problem;
}

}  // namespace interlink::link
