#include "runner/pod/dial.hpp"

#include "common/http_client/client.hpp"
#include "common/io/system.hpp"
#include "common/link/handshake.hpp"
#include "common/link/packet.hpp"
#include "common/link/websocket.hpp"

namespace interlink::runner {
namespace {

constexpr duration dial_timeout = 15s;

http_client::header_list handshake_headers(const plan::link_target& target, std::uint32_t attempt) {
  return {{"Upgrade", "websocket"},
          {"Connection", "Upgrade"},
          {"Sec-WebSocket-Version", "13"},
          {"Sec-WebSocket-Key", to_base64(io::random_hex(16))},
          {"Sec-WebSocket-Protocol", std::string(link::protocol_name)},
          {"Authorization", "Bearer " + target.secret},
          {std::string(link::pod_header), target.pod},
          {std::string(link::attempt_header), cat(attempt)}};
}

}  // namespace

task<result<std::shared_ptr<io::connection>>> dial(plan::link_target target, std::uint32_t attempt) {
  const auto where = http_client::parse_url(target.url);
  if (!where || !where->secure) co_return fail("the link's URL is not one of TLS", fault::malformed);
  http_client::request request{
      .where = *where,
      .headers = handshake_headers(target, attempt),
      .known = {target.certificate, target.authorities},
      .proxy = target.proxy.empty() ? http_client::proxy_for(*where, io::variable) : target.proxy,
      .deadline = steady_now() + dial_timeout};
  auto response = co_await http_client::response::fetch(std::move(request));
  if (!response) co_return fail(response.error().message, fault::unavailable);
  // TLS has shown who answers, so Sec-WebSocket-Accept could add nothing.
  if (response->status() == 101 && response->header("Sec-WebSocket-Protocol") == link::protocol_name) {
    auto [peer, unread] = response->take_over();
    co_return std::make_shared<link::websocket>(std::move(peer), std::move(unread), link::websocket::side::client);
  }

  const auto body = co_await response->read_up_to(200);
  const auto reason = one_line(body.value_or(""));
  const auto message = cat(http_client::authority(*where), " answered ", response->status(), ": ", reason);
  co_return fail(message, reason.starts_with(link::unknown_caller) ? fault::rejected : fault::unavailable);
}

}  // namespace interlink::runner
