#pragma once

#include "common/util/json.hpp"
#include "daemon/config/settings.hpp"

/// What conf/interlink-htcondor.service gives the daemon, so that `check` can test the same.
namespace interlink::cli {

inline constexpr const char* service_config_file = "/etc/interlink-htcondor/SidecarConfig.yaml";
inline constexpr const char* service_environment_file = "/etc/default/interlink-htcondor";

/// A file for systemd's EnvironmentFile.
struct environment_file {
  string_map variables;
  strings ignored;  // what stands before a '=' and is no name, such as "export FLAGS"
};

/// Follows systemd.exec(5). Nothing is expanded.
environment_file parse_environment_file(std::string_view text);

/// The daemon's arguments in the unit's ExecStart.
result<strings> service_arguments(const environment_file& file);

/// The properties of the service's unit that `find_sandbox_conflict` reads.
inline constexpr std::string_view sandbox_properties =
    "ProtectHome,ProtectSystem,ReadWritePaths,StateDirectory,RuntimeDirectory,BindPaths,BindReadOnlyPaths";

/// A path of the settings that the unit keeps from the daemon, and on a second line what to do. `properties` is the
/// output of `systemctl show`.
std::optional<std::string> find_sandbox_conflict(std::string_view properties, const config::settings& config);

}  // namespace interlink::cli
