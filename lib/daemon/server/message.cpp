#include "daemon/server/message.hpp"

#include <array>

#include "common/util/json.hpp"

namespace interlink::http {

reply refusal_reply(unsigned status, std::string_view message) {
  return {.status = status,
          .body = cat(R"({"error":)", json_string(message), R"(,"timestamp":")", format_time(wall_now()), "\"}")};
}

reply refusal_reply(const error& cause) { return refusal_reply(status_of(cause.kind), cause.message); }

unsigned status_of(fault kind) {
  constexpr std::array statuses{500U, 400U, 403U, 404U, 502U, 503U};
  return statuses.at(std::to_underlying(kind));
}

std::string_view request::header(std::string_view name) const {
  const auto found = headers.find(name);
  return found != headers.end() ? found->second : std::string_view();
}

std::string_view request::bearer_token() const {
  auto value = header("authorization");
  return lowercase(take_until(value, ' ')) == "bearer" ? trim(value) : "";
}

}  // namespace interlink::http
