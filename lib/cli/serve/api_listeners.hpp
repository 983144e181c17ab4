#pragma once

#include "daemon/config/settings.hpp"
#include "daemon/server/server.hpp"

namespace interlink::daemon {

/// Has `server` accept from the listeners that systemd has passed, and listen where the settings say unless one of
/// those is there already. Of this machine's users, only the daemon's own, root and SidecarUsers are served.
/// `config` must outlive the server, and is read for each connection. Returns the addresses, for the log.
result<strings> open_api_listeners(http::server& server, const config::settings& config,
                                   std::vector<io::file> inherited);

}  // namespace interlink::daemon
