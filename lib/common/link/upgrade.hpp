#pragma once

#include "common/http_client/client.hpp"

/// The caller's side of the WebSocket handshake on the daemon's link port.
namespace interlink::link {

http_client::header_list upgrade_headers(std::string_view protocol, std::string_view bearer_token);

/// The WebSocket, if the daemon has agreed to the protocol. Fails with `fault::rejected` if it was the daemon that
/// refused, and not a proxy on the way. `server` is for the message.
task<result<std::shared_ptr<io::connection>>> finish_upgrade(http_client::response answer, std::string_view protocol,
                                                             std::string server);

}  // namespace interlink::link
