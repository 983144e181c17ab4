#pragma once

#include "daemon/server/server.hpp"
#include "daemon/config/settings.hpp"

namespace interlink::daemon {

/// Has `server` accept from the listeners that systemd has passed, and listen where the settings say unless one of
/// those is there already. Of this machine's users, only the daemon's own, root and SidecarUsers are served.
/// `site` must outlive the server, and is read for each connection. Returns the addresses, for the log.
result<strings> open_api_listeners(http::server& server, const config::settings& site, std::vector<os::file> inherited);

}  // namespace interlink::daemon
