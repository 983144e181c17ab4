#pragma once

#include "common/io/connection.hpp"
#include "common/io/task_group.hpp"
#include "daemon/frontends/kubelet/server/stream_event.hpp"

namespace interlink::links {

/// As under a kubelet, a session that carries nothing for this long is closed.
inline constexpr duration session_idle_timeout = 4h;
/// Closing first could reset the connection, and lose what the caller has not read yet.
inline constexpr duration session_close_timeout = 60s;

/// The server's side of a session's connection, which carries numbered streams over SPDY or a WebSocket. One coroutine
/// reads, and any number may write. Its tasks share its ownership, so their group is the server's.
class caller_connection : public std::enable_shared_from_this<caller_connection> {
 public:
  caller_connection(const caller_connection&) = delete;
  caller_connection& operator=(const caller_connection&) = delete;
  virtual ~caller_connection() = default;

  /// Starts work whose exception closes this connection.
  void spawn(task<> work);
  /// Nothing at the end of the connection. Pings are answered here, and each new stream is accepted.
  virtual task<std::optional<stream_event>> next() = 0;
  task<bool> send(std::uint32_t stream, std::string_view bytes);
  /// Tells the peer that no more will come on these streams, which are all that the session has.
  virtual task<> end_session(std::vector<std::uint32_t> streams) = 0;

  /// Until a later call moves it. At first that is 30 s, for the peer to open its streams.
  void close_at(instant deadline) { deadline_ = deadline; }
  void close();
  task<> await_close();
  [[nodiscard]] bool is_open() const { return peer_->socket().is_open(); }

 protected:
  /// `unread` is what came with the handshake.
  caller_connection(io::task_group& tasks, std::shared_ptr<io::connection> peer, std::string unread)
      : tasks_(&tasks), peer_(std::move(peer)), unread_(std::move(unread)) {}

  /// Starts the heartbeat and the deadline. To be called once a `shared_ptr` owns this.
  void start();
  /// Empty at the end of the connection.
  task<std::string> read();
  task<bool> write(std::string frame);
  /// Later writes are dropped.
  task<> write_last(std::string frame);

 private:
  [[nodiscard]] virtual std::string encode_data(std::uint32_t stream, std::string_view bytes) const = 0;
  [[nodiscard]] virtual std::string encode_heartbeat() const = 0;
  static task<> send_heartbeats(std::shared_ptr<caller_connection> self);
  static task<> watch_deadline(std::shared_ptr<caller_connection> self);

  io::task_group* tasks_;
  std::shared_ptr<io::connection> peer_;
  std::string unread_;
  io::semaphore writing_{1};
  bool has_written_last_ = false;
  instant deadline_ = steady_now() + 30s;
  io::event closed_;
};

}  // namespace interlink::links
