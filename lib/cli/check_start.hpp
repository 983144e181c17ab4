#pragma once

#include "cli/commands.hpp"

/// The rows of `check` about the daemon's start. A failure's first line says what is wrong, and its second what to do.
namespace interlink::cli {

/// The daemon that `check` is about.
struct checked_daemon {
  strings arguments;
  daemon::serve_options options;  // what those say
  bool is_service = false;
  std::string origin;  // what was taken from the service's files; empty if nothing
  strings warnings;
};

/// The command line alone, unless it leads to the service's config file or to none. The service's flags then go before
/// it, and its variables into this process's environment.
result<checked_daemon> find_checked_daemon(const check_options& options);

/// Has a child of this program rehearse the start in `directory`.
task<result<std::string>> check_start(const checked_daemon* checked, std::string directory);

/// The end of the credential for the API server, in seconds since 1970, unless it has none or something renews it.
std::optional<std::int64_t> cluster_credential_expiry(const config::kubernetes_settings& settings);

}  // namespace interlink::cli
