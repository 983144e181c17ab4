#pragma once

#include "common/io/sockets.hpp"
#include "daemon/config/settings.hpp"
#include "daemon/server/server.hpp"

namespace interlink::daemon {

/// Whether one of systemd's listeners is where the settings say. Fails if one is more open than they allow.
result<bool> has_configured_listener(const std::vector<io::socket_address>& inherited, const config::settings& config);

/// Has `server` accept from the listeners that systemd has passed, and listen where the settings say unless one of
/// those is there already. Of this machine's users, only the daemon's own, root and SidecarUsers are served.
/// `config` must outlive the server, and is read for each connection. Returns the addresses, for the log.
result<strings> open_api_listeners(http::server& server, const config::settings& config,
                                   std::vector<io::file> inherited);

}  // namespace interlink::daemon
