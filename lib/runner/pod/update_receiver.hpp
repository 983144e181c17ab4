#pragma once

#include "runner/pod/container_manager.hpp"

namespace interlink::runner {

/// Takes an update from the link into the plan, and has the containers follow it. As under a kubelet, no memory limit
/// is lowered below what is in use.
task<result<>> receive_update(pod_context* pod, container_manager* containers, plan::pod_update update);

}  // namespace interlink::runner
