#pragma once

#include "runner/pod/container_run.hpp"

namespace interlink::runner {

using running_containers = std::function<std::vector<std::shared_ptr<container_run>>()>;

/// Holds the containers together to the pod's own memory limit, for as long as the loop runs. As the kernel does in a
/// pod's cgroup, it kills the one that holds the most. The files in `directories` count too.
task<> enforce_pod_memory_limit(std::int64_t limit, strings directories, running_containers running);

}  // namespace interlink::runner
