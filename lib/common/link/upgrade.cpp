#include "common/link/upgrade.hpp"

#include "common/io/system.hpp"
#include "common/link/handshake.hpp"
#include "common/link/websocket.hpp"

namespace interlink::link {

http_client::header_list upgrade_headers(std::string_view protocol, std::string_view bearer_token) {
  return {{"Upgrade", "websocket"},
          {"Connection", "Upgrade"},
          {"Sec-WebSocket-Version", "13"},
          {"Sec-WebSocket-Key", to_base64(io::random_hex(16))},
          {"Sec-WebSocket-Protocol", std::string(protocol)},
          {"Authorization", cat("Bearer ", bearer_token)}};
}

task<result<std::shared_ptr<io::connection>>> finish_upgrade(http_client::response answer, std::string_view protocol,
                                                             std::string server) {
  // TLS has shown who answers, so Sec-WebSocket-Accept could add nothing.
  if (answer.status() == 101 && answer.header("Sec-WebSocket-Protocol") == protocol) {
    auto [peer, unread] = answer.take_over();
    co_return std::make_shared<websocket>(std::move(peer), std::move(unread), websocket::side::client);
  }
  const auto body = co_await answer.read_up_to(200);
  const auto reason = one_line(body.value_or(""));
  const auto message = cat(server, " answered ", answer.status(), ": ", reason);
  co_return fail(message, reason.starts_with(unknown_caller) ? fault::rejected : fault::unavailable);
}

}  // namespace interlink::link
