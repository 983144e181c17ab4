#pragma once

#include "daemon/config/settings.hpp"

namespace interlink::daemon {

/// Sends the daemon's log to stderr, with times and levels.
void start_logging(const config::settings& config);

}  // namespace interlink::daemon
