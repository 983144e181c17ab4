#pragma once

#include "daemon/config/load.hpp"

namespace interlink::daemon {

/// The daemon's flags.
struct serve_options {
  config::flags flags;
  bool personal_pool = false;
  /// For `check`: an empty directory in which to go through the start and no further, with the verdict on stdout.
  std::string rehearsal_directory;
  bool rehearses_service = false;  // systemd's socket unit and directories then count
};

/// Runs the daemon until SIGTERM or SIGINT, and returns its exit code.
int serve(const serve_options& options);

}  // namespace interlink::daemon
