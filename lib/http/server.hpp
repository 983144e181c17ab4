#pragma once

#include <memory>

#include "http/message.hpp"
#include "tls/channel.hpp"

namespace interlink::http {

struct limits {
  std::size_t connections = 4096;
  std::size_t body_memory = 256 << 20;  // of all requests together
  duration request = 30s;               // from a request's first byte, or the connection's start, to its last
  duration send = 60s;                  // for a piece of the answer
  /// Far longer than a client keeps a connection, so that closing one never meets a create on its way.
  duration idle = 10min;
  bool guarded = false;  // its callers must prove themselves, and until then may send only little
};

/// An HTTP/1.1 listener on the event loop. It lives as long as the loop runs.
class server {
 public:
  explicit server(handler answer, limits bounds = {});
  ~server();

  /// New connections speak TLS with these settings.
  void secure_with(tls::context settings);
  /// Returns the port, which the kernel chooses if `port` is 0.
  result<int> listen(const std::string& address, int port);
  /// Only the daemon's user may connect. A socket that nothing listens on is replaced.
  result<> listen(const std::string& socket_path);
  /// Stops listening.
  void close();
  /// Waits for the requests that are being answered, except streams, and closes all connections.
  task<> drain(instant deadline);

 private:
  struct state;
  class connection;
  std::unique_ptr<state> state_;
};

}  // namespace interlink::http
