#pragma once

#include <memory>

#include "common/io/task_group.hpp"
#include "daemon/server/message.hpp"
#include "daemon/tls/connection.hpp"

namespace interlink::http {

/// The bounds and timeouts of one server.
struct limits {
  std::string_view name = "api";  // begins the labels under which its refusals are counted
  std::size_t connections = 4096;
  /// Of the replies that have an `owner`. All pods together can have three quarters of `connections`.
  std::size_t streams_per_pod = 256;
  std::size_t body_memory = 256 << 20;  // of all requests together
  duration request = 30s;               // from a request's first byte, or the connection's start, to its last
  duration send = 60s;                  // for one chunk of the response
  /// Far longer than a client keeps a connection, so that closing one never meets a create on its way.
  duration idle = 10min;
  /// Its callers must authenticate with each request. Until then they may send only little, and their connections
  /// are closed for newer ones when the listener is full. One that fails loses its connection.
  bool requires_auth = false;
};

/// What a connection's requests have as `is_from_owner`.
enum class caller_role : std::uint8_t { other, owner };
/// Judges a new connection by its socket. A failure's message is the caller's 403.
using connection_filter = std::function<result<caller_role>(int socket)>;

/// An HTTP/1.1 server on the event loop. Its destructor cancels the handlers, so it must come after all they use.
class server {
 public:
  explicit server(handler on_request, limits bounds = {});
  ~server();

  /// For further tasks of a connection that has been taken over. They are cancelled together with the handlers.
  io::task_group& tasks();
  /// New connections speak TLS with these settings.
  void secure_with(tls::context settings);
  /// Returns the port, which the kernel chooses if `port` is 0.
  result<int> listen(const std::string& address, int port, connection_filter filter = {});
  /// Only the daemon's user may connect. A socket that nothing listens on is replaced.
  result<> listen(const std::string& socket_path, connection_filter filter = {});
  /// Accepts from a listener that outlives this process, and keeps its waiting connections for the next.
  result<> adopt(io::file listener, connection_filter filter);

  /// Stops listening. Connections that have been made are still served, each for one more request.
  void close();
  /// After `close`: waits until the requests that are on their way have been read, and closes idle connections.
  task<> await_requests(instant deadline);
  /// After `close`: waits until all requests have been answered, except for streams, and closes all connections.
  task<> drain(instant deadline);

 private:
  struct state;
  std::unique_ptr<state> state_;
};

}  // namespace interlink::http
