#pragma once

#include <functional>
#include <optional>
#include <string>

#include "base/result.hpp"
#include "os/loop.hpp"

namespace interlink::http {

struct request {
  std::string method;
  std::string path;
  std::string query;
  std::string session;  // InterLink-Http-Session
  std::string body;
};

struct reply {
  unsigned status = 200;
  std::string_view content_type = "application/json";
  std::string body;
  std::string_view allow;
  /// If set, gives the rest of the body piece by piece, and nothing at its end. It is called only when the last
  /// piece has been sent, and may give an empty piece so that a reader who has left is noticed.
  std::function<task<std::optional<std::string>>()> more;
};

/// `{"error", "timestamp"}`.
reply refusal_reply(unsigned status, std::string_view message);
reply refusal_reply(const error& cause);

using handler = std::function<task<reply>(request&)>;

}  // namespace interlink::http
