#pragma once

#include "daemon/config/settings.hpp"

/// The runner's files. The one for the daemon's own architecture is `runner`, and each other has a suffix.
namespace interlink::schedd {

/// In the data directory: a shell script with every runner behind it, which starts the one for its machine. It is for
/// spooled jobs, whose files go to the schedd before their machine is known.
inline constexpr std::string_view runner_bundle = "interlink-pod-runners";

/// Empty, or such as ".aarch64".
std::string runner_suffix(std::string_view architecture);

/// The files that the jobs may have to carry. Fails if one of them is missing.
result<strings> runners_to_send(const config::settings& config, const std::string& runner);
/// Checks those, and writes the bundle into `directory` if a job may need it. It blocks.
result<> provide_runners(const config::settings& config, const std::string& runner, const std::string& directory);

}  // namespace interlink::schedd
