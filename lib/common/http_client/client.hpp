#pragma once

#include "common/http_client/tls_connection.hpp"
#include "common/http_client/url.hpp"

namespace interlink::http_client {

using header_list = std::vector<std::pair<std::string, std::string>>;

/// The error message for a response that cannot be parsed.
inline constexpr std::string_view not_http = "the answer is not HTTP";

/// One HTTP/1.1 request, and how to reach its server.
struct request {
  url where;
  std::string method = "GET";
  header_list headers;  // Host is added unless it is here
  std::string body;
  trust whom = trust::authorities;
  pins known;
  std::string proxy;                  // the URL of an HTTP proxy to tunnel through
  int network = -1;                   // a network namespace to connect in
  instant deadline = instant::max();  // for the whole response
  duration max_silence = 60s;         // for connecting, and for each read
};

/// A response whose header has arrived.
class response {
 public:
  /// Sends the request on a connection of its own. Fails with `fault::malformed` if HTTPS was answered in plain HTTP.
  static task<result<response>> fetch(request to_send);
  /// Sends it on one that is open.
  static task<result<response>> fetch(std::shared_ptr<io::connection> peer, request to_send);

  response(response&& other) noexcept;
  response& operator=(response&& other) noexcept;
  ~response();

  [[nodiscard]] unsigned status() const;
  /// Empty if there is no such header.
  [[nodiscard]] std::string header(std::string_view name) const;
  /// For a header that is a list: the values of all its lines, joined by commas.
  [[nodiscard]] std::string list_header(std::string_view name) const;
  /// The next chunk of the body; empty at its end. Fails with `fault::unavailable` if time ran out.
  task<result<std::string>> read();
  /// The body, of which no more than `limit` bytes are read.
  task<result<std::string>> read_up_to(std::size_t limit);

  /// Replaces the request's deadline for the rest of the body.
  void set_deadline(instant deadline);

  /// Whether the body has been read, and the connection can take another request.
  [[nodiscard]] bool leaves_connection_open() const;
  /// After a switch of protocols: the connection, and what has been read from it beyond the header.
  [[nodiscard]] std::pair<std::shared_ptr<io::connection>, std::string> take_over();

 private:
  struct exchange;
  explicit response(std::unique_ptr<exchange> state);
  std::unique_ptr<exchange> state_;
};

/// The proxy that the usual variables, such as https_proxy and no_proxy, name for a URL; empty if none.
std::string proxy_for(const url& address, const std::function<std::string(const char*)>& variable);
bool is_loopback(std::string_view host);

}  // namespace interlink::http_client
