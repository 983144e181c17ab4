#include "daemon/frontends/kubelet/server/channel_connection.hpp"

#include "common/util/bytes.hpp"

namespace interlink::links::channels {
namespace {

std::string normal_closure_frame() {
  constexpr std::uint16_t normal_closure = 1000;
  std::string status;
  append_big_endian(status, normal_closure, 2);
  return link::encode_frame(link::opcode::close, status, "");
}

}  // namespace

std::shared_ptr<connection> connection::take_over(io::task_group& tasks, subprotocol spoken,
                                                  std::shared_ptr<io::connection> peer, std::string unread) {
  std::shared_ptr<connection> self(new connection(tasks, spoken, std::move(peer), std::move(unread)));
  self->close_at(steady_now() + session_idle_timeout);
  self->start();
  return self;
}

task<std::optional<stream_event>> connection::next() {
  while (is_open() && events_.empty() && !has_peer_closed_) {
    const auto bytes = co_await read();
    auto found = messages_.feed(bytes);
    if (bytes.empty() || !found) break;
    std::ranges::move(found->events, std::back_inserter(events_));
    has_peer_closed_ = found->is_closed;
    if (const auto& ping = found->ping) co_await write(link::encode_frame(link::opcode::pong, *ping, ""));
  }
  if (is_open() && !events_.empty()) {
    auto oldest = std::move(events_.front());
    events_.pop_front();
    co_return oldest;
  }
  if (has_peer_closed_) {
    close_at(steady_now() + session_close_timeout);
    co_await write_last(normal_closure_frame());
  }
  close();
  co_return std::nullopt;
}

task<> connection::end_session(std::vector<std::uint32_t> /*streams*/) { return write_last(normal_closure_frame()); }

std::string connection::encode_data(std::uint32_t stream, std::string_view bytes) const {
  return message_frame(spoken_, stream, bytes);
}

/// A pong needs no answer. It also satisfies a client whose own pings wait behind input that the pod does not take.
std::string connection::encode_heartbeat() const { return link::encode_frame(link::opcode::pong, "", ""); }

}  // namespace interlink::links::channels
