#pragma once

#include "cli/pod_view.hpp"
#include "common/io/task_group.hpp"
#include "common/link/messages.hpp"
#include "daemon/config/settings.hpp"

namespace interlink::cli {

/// A connection to the daemon whose streams go to one pod.
struct pod_connection {
  pod_view pod;
  std::shared_ptr<link::multiplexer> streams;
};

/// `name` is NAMESPACE/NAME or a UID. The connection is served in `tasks`.
task<result<pod_connection>> connect_to_pod(io::task_group* tasks, const config::settings* config, std::string name);

}  // namespace interlink::cli
