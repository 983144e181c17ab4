#include "http/message.hpp"

#include <array>

#include "base/json.hpp"

namespace interlink::http {

reply refusal_reply(unsigned status, std::string_view message) {
  return {.status = status,
          .body = cat(R"({"error":)", json_string(message), R"(,"timestamp":")", format_time(wall_now()), "\"}")};
}

reply refusal_reply(const error& cause) {
  constexpr std::array statuses{500U, 400U, 403U, 404U, 502U, 503U};  // by `fault`
  return refusal_reply(statuses.at(std::to_underlying(cause.kind)), cause.message);
}

}  // namespace interlink::http
