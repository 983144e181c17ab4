#include "daemon/server/message.hpp"

#include <array>

#include "common/util/json.hpp"

namespace interlink::http {

reply error_reply(unsigned status, std::string_view message) {
  return {.status = status,
          .body = cat(R"({"error":)", json_string(message), R"(,"timestamp":")", format_time(wall_now()), "\"}")};
}

reply error_reply(const error& cause) { return error_reply(status_of(cause.kind), cause.message); }

unsigned status_of(fault kind) {
  switch (kind) {
    case fault::malformed: return 400;
    case fault::forbidden: return 403;
    case fault::not_found: return 404;
    case fault::over_quota: return 429;
    case fault::rejected:
    case fault::conflict: return 502;
    case fault::unavailable: return 503;
    case fault::timed_out: return 504;
    case fault::internal:
    case fault::newer_format: break;
  }
  return 500;
}

std::string_view request::header(std::string_view name) const {
  const auto found = headers.find(name);
  return found != headers.end() ? found->second : std::string_view();
}

std::string request::session_tag() const { return session.empty() ? "" : cat(" [", session, "]"); }

std::string_view request::bearer_token() const {
  auto value = header("authorization");
  return lowercase(take_until(value, ' ')) == "bearer" ? trim(value) : "";
}

}  // namespace interlink::http
