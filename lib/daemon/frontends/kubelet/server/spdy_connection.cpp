#include "daemon/frontends/kubelet/server/spdy_connection.hpp"

#include "common/util/bytes.hpp"

namespace interlink::links::spdy {
namespace {

/// A server's are even.
constexpr std::uint32_t own_ping = 2;
constexpr std::uint32_t cancel_status = 5;

}  // namespace

std::shared_ptr<connection> connection::take_over(io::task_group& tasks, std::shared_ptr<io::connection> peer,
                                                  std::string unread) {
  std::shared_ptr<connection> self(new connection(tasks, std::move(peer), std::move(unread)));
  self->start();
  return self;
}

task<std::optional<event>> connection::next() {
  while (is_open()) {
    if (events_.empty()) {
      const auto bytes = co_await read();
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

task<> connection::end_session(std::vector<std::uint32_t> streams) {
  for (const auto stream : streams) co_await finish(stream);
}

task<bool> connection::reset(std::uint32_t stream) {
  std::string status;
  append_big_endian(status, cancel_status, 4);
  return write(control_frame(control_type::reset, stream, status));
}

std::string connection::encode_data(std::uint32_t stream, std::string_view bytes) const {
  return data_frame(stream, bytes, false);
}

std::string connection::encode_heartbeat() const { return control_frame(control_type::ping, own_ping); }

}  // namespace interlink::links::spdy
