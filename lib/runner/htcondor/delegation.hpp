#pragma once

#include "common/io/files.hpp"
#include "runner/htcondor/cgroup_rules.hpp"

/// The cgroups that the runner makes where HTCondor has delegated the job's, on cgroup v2:
///
///     JOB                     HTCondor's limit. An OOM here kills the whole job (memory.oom.group).
///       interlink-pod         A little less, so that an OOM happens here instead, and kills one container.
///         runner              The runner, its pulls and Apptainer's own processes.
///         container-NAME-N    The container's limits. An OOM kills all in it.
///           processes         The root of the container's cgroup namespace, from which the limits are out of reach.
///
/// HTCondor removes all of them with the job's, deepest first.
namespace interlink::runner {

/// Makes the pod's cgroup and moves the job into `runner`, if the job's cgroup is delegated and holds nothing else.
/// Whatever step fails, the job stays within HTCondor's limits. It must have started no process yet.
void enter_pod_cgroup();
/// The directory of the pod's cgroup, if `enter_pod_cgroup` has succeeded, in this process or one before it.
std::optional<std::string> find_pod_cgroup();

/// Lets the cgroups below `directory` have the controllers. False without that for memory; the others may be missing.
bool enable_controllers(const std::string& directory);
/// Empty if it cannot be read.
std::string read_cgroup_file(const std::string& directory, std::string_view name);
std::optional<cgroup_memory> read_cgroup_memory(const std::string& directory);

}  // namespace interlink::runner
