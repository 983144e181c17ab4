#pragma once

#include "settings/settings.hpp"

namespace interlink::cli {

/// Sends the daemon's log to stderr, with times and levels.
void start_logging(const config::settings& site);

}  // namespace interlink::cli
