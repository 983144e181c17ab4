#pragma once

#include <functional>

#include "common/io/loop.hpp"
#include "daemon/config/settings.hpp"

namespace interlink::cli {

/// Talks to the daemon at the address in its own settings, on a new connection each time.
/// A failure is `fault::unavailable` if no whole answer came, and `fault::rejected` with the daemon's message
/// otherwise.
class daemon_client {
 public:
  explicit daemon_client(const config::settings& config);

  struct request {
    std::string method = "GET";
    std::string target;
    std::string body;
    duration limit = 120s;  // for the whole answer; with a sink, for its header
    /// If set, takes the body of a success chunk by chunk.
    std::function<void(std::string_view)> sink;
  };

  /// The body of a success.
  [[nodiscard]] task<result<std::string>> call(request to_send) const;
  [[nodiscard]] task<result<json::value>> get_json(std::string target) const;

 private:
  [[nodiscard]] std::unexpected<error> unreachable(std::string_view cause) const;

  std::string socket_;
  std::string host_;
  std::uint16_t port_;
};

}  // namespace interlink::cli
