#pragma once

#include "common/io/loop.hpp"
#include "daemon/k8s_client/access.hpp"

namespace interlink::k8s_client {

/// One HTTP request to the API server, without the credentials.
struct api_request {
  std::string method;
  std::string path;  // with its query
  std::string body;  // JSON, or empty
};

/// The API server's response, whatever its status.
struct api_response {
  unsigned status = 0;
  std::string body;
  duration retry_after{};  // how long to wait after a 429
};

/// Takes the next bytes of a watch. A failure ends the watch.
using watch_sink = std::function<result<>(std::string_view bytes)>;

/// Carries requests to the API server, on connections that it shares with no other transport.
/// A response of any status is a success here. `fault::unavailable` means that none came.
class transport {
 public:
  virtual ~transport() = default;

  virtual task<result<api_response>> send(api_request request) = 0;
  /// A GET whose body, if the status is 200, goes to `sink` until the server ends it. It fails if `sink` does, or if
  /// the server sends nothing for `max_silence`.
  virtual task<result<api_response>> watch(std::string path, duration max_silence, watch_sink sink) = 0;
};

/// The API server, as the rest of the daemon sees it. It must outlive its transports.
class endpoint {
 public:
  virtual ~endpoint() = default;

  virtual std::unique_ptr<transport> make_transport() = 0;
  /// Whether the last request, of any transport, got no response or had its credential refused.
  [[nodiscard]] virtual bool is_failing() const = 0;
  /// The address and the credentials that are in use. They may rotate at any `co_await`.
  [[nodiscard]] virtual const access& present_access() const = 0;
};

/// The real API server, as `read_access` finds it. Fails if the credentials cannot be read or used. The server need not
/// be up.
result<std::unique_ptr<endpoint>> open_endpoint(std::string kubeconfig);
/// The same server as `base`, called with the client certificate that `identity` gives at each request. It has no part
/// in the log's and the metrics' account of outages.
std::unique_ptr<endpoint> open_endpoint_as(const endpoint& base, std::function<result<tls::identity>()> identity);

/// How long a Retry-After header asks for, within bounds.
duration retry_after(std::string_view header);

}  // namespace interlink::k8s_client
