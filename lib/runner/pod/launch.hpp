#pragma once

#include "runner/apptainer/image_store.hpp"
#include "runner/apptainer/runtime.hpp"
#include "runner/pod/pod_sandbox.hpp"

/// From a container of the plan to what the runtime and the shim are told.
namespace interlink::runner {

/// All that one run of a container is started from. In host mode, only `start` is used.
struct prepared_launch {
  container_launch launch;
  shim::start_request start;
  container_mounts mounts;
  std::shared_ptr<const io::file> pid_namespace;  // to be joined
  strings notices;
};

/// These two write what the container needs into `directory`.
result<prepared_launch> prepare_launch(const job& self, const pod_sandbox& sandbox, const plan::container& spec,
                                       const local_image& image, const string_map& pulled_volumes,
                                       const std::string& directory);
result<prepared_launch> prepare_host_launch(const job& self, const pod_sandbox& sandbox, const plan::container& spec,
                                            const std::string& directory);

/// Has the container start in that PID namespace, in place of a new one.
void share_pid_namespace(prepared_launch& prepared, std::shared_ptr<const io::file> pid_namespace);

shim::new_limits limits_after_resize(const job& self, const plan::container& spec);

/// Readies the writable layer for a try in that mode.
void set_launch_mode(prepared_launch& prepared, lifecycle::launch_mode mode);

}  // namespace interlink::runner
