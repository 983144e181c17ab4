#pragma once

#include <deque>

#include "common/io/connection.hpp"
#include "common/io/task_group.hpp"
#include "daemon/frontends/kubelet/server/spdy_frames.hpp"

namespace interlink::links::spdy {

/// The server's side. One coroutine reads, and any number may write.
class connection : public std::enable_shared_from_this<connection> {
 public:
  /// `unread` is what came with the handshake. The connection's tasks share its ownership, so their group is the
  /// server's.
  static std::shared_ptr<connection> take_over(io::task_group& tasks, std::shared_ptr<io::connection> peer,
                                               std::string unread);

  /// Starts work whose exception closes this connection.
  void spawn(task<> work);
  /// Nothing at the end of the connection. Pings are answered here, and each new stream is accepted.
  task<std::optional<event>> next();
  task<bool> send(std::uint32_t stream, std::string_view bytes);
  /// Tells the peer that no more will come on the stream.
  task<bool> finish(std::uint32_t stream) { return write(data_frame(stream, "", true)); }
  task<bool> reset(std::uint32_t stream);

  /// Until a later call moves it. At first that is 30 s, for the peer to open its streams.
  void close_at(instant deadline) { deadline_ = deadline; }
  void close();
  task<> await_close();
  [[nodiscard]] bool is_open() const { return peer_->socket().is_open(); }

 private:
  connection(io::task_group& tasks, std::shared_ptr<io::connection> peer, std::string unread)
      : tasks_(&tasks), peer_(std::move(peer)), unread_(std::move(unread)) {}
  task<bool> write(std::string frame);
  static task<> send_pings(std::shared_ptr<connection> self);
  static task<> watch_deadline(std::shared_ptr<connection> self);

  io::task_group* tasks_;
  std::shared_ptr<io::connection> peer_;
  std::string unread_;
  frame_reader frames_;
  header_codec replies_{header_codec::direction::writing};
  std::deque<event> events_;
  io::semaphore writing_{1};
  instant deadline_ = steady_now() + 30s;
  io::event closed_;
};

/// As under a kubelet, a session that carries nothing for this long is closed.
inline constexpr duration idle_timeout = 4h;

}  // namespace interlink::links::spdy
