#pragma once

#include "common/io/loop.hpp"
#include "daemon/config/settings.hpp"

namespace interlink::cli {

/// For each DaemonSet whose pod on this node has not asked for a job: a line that says so, and then what to do.
task<result<strings>> find_waiting_daemon_sets(const config::settings* config);

}  // namespace interlink::cli
