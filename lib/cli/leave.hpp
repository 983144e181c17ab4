#pragma once

#include "daemon/config/settings.hpp"

namespace CLI {
class App;
}

namespace interlink::cli {

/// The flags of `leave`.
struct leave_options {
  std::string confirmed_name;  // empty: only say what would be removed
  std::string kubeconfig;      // empty: the daemon's own credential
  std::string instance;        // for a data directory that is lost
  bool keeps_account = false;
  bool abandons_jobs = false;
  int timeout_seconds = 600;
};

void add_leave_flags(CLI::App& command, leave_options& options);

/// Removes the daemon's pods, jobs, Node and other objects, whether the daemon runs or not. Returns 0 only if it has
/// seen that all have gone.
int leave(const config::settings& config, const leave_options& options);

}  // namespace interlink::cli
