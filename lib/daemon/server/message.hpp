#pragma once

#include <functional>
#include <optional>
#include <string>

#include "common/io/connection.hpp"
#include "common/io/quota.hpp"
#include "common/util/json.hpp"
#include "daemon/tls/certificates.hpp"

namespace interlink::http {

/// A whole request. Its connection reuses it for the next one, once the reply has been sent.
struct request {
  std::string method;
  std::string path;
  std::string query;
  std::string session;  // InterLink-Http-Session
  std::string body;
  bool is_from_owner = false;  // the kernel says that the caller is the daemon's own user or root
  /// Only a listener that `requires_auth` fills these. A header's name is in lower case.
  string_map headers;
  std::optional<tls::subject> certified_caller;
  std::string source;  // the same for all callers from one machine
  /// The handler of such a listener calls this once it has accepted the caller's credential.
  std::function<void()> mark_authorized;

  /// Empty if it is absent. Those that are repeated are joined by commas.
  [[nodiscard]] std::string_view header(std::string_view name) const;
  /// " [SESSION]" for a line of the log, or nothing if the caller has named no session.
  [[nodiscard]] std::string session_tag() const;
  /// What follows "Bearer" in Authorization.
  [[nodiscard]] std::string_view bearer_token() const;
};

/// A response: whole, streamed (`more`), or a switch of protocols (`take_over`).
struct reply {
  unsigned status = 200;
  std::string_view content_type = "application/json";
  std::string body;
  std::string_view allow;  // the header Allow, for a 405
  /// If set, gives the rest of the body chunk by chunk, and nothing at its end. It is called only when the last
  /// chunk has been sent, and may give an empty chunk so that a reader who has left is noticed.
  std::function<task<std::optional<std::string>>()> more;
  /// With status 101: the reply's headers, and who gets the connection with what has been read beyond the request.
  string_map upgrade_headers;
  std::function<task<>(std::shared_ptr<io::connection>, std::string)> take_over;
  /// With `more` or `take_over`: the pod whose share of the connections this uses. Beyond that the caller gets 429.
  std::optional<io::quota_owner> owner;
};

/// `{"error", "timestamp"}`.
reply error_reply(unsigned status, std::string_view message);
reply error_reply(const error& cause);
unsigned status_of(fault kind);

using handler = std::function<task<reply>(request&)>;

}  // namespace interlink::http
