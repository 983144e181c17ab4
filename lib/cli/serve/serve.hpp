#pragma once

#include "daemon/config/load.hpp"

namespace interlink::daemon {

/// The daemon's flags.
struct serve_options {
  config::flags flags;
  bool personal_pool = false;
};

/// Runs the daemon until SIGTERM or SIGINT, and returns its exit code.
int serve(const serve_options& options);

}  // namespace interlink::daemon
