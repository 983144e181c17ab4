#pragma once

#include "common/io/loop.hpp"
#include "daemon/config/settings.hpp"

namespace interlink::daemon {

/// Changes `config` so that a start with it disturbs nothing, and fails where the real one would: the data directory
/// becomes a copy in `scratch`, and each listener that the running daemon or systemd has already becomes a free one.
/// Returns the words for a start that succeeds. It runs the loop itself, and makes `scratch` the working directory.
result<std::string> prepare_rehearsal(config::settings& config, const std::string& scratch, bool is_service);

}  // namespace interlink::daemon
