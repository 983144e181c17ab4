#pragma once

#include "runner/apptainer/image_store.hpp"
#include "runner/apptainer/runtime.hpp"
#include "runner/pod/pod_sandbox.hpp"

/// From a container of the plan to what the runtime and the shim are told.
namespace interlink::runner {

/// The part that does not depend on an image, which is all for a container in host mode.
shim::start_request base_order(const job& self, const plan::container& spec);

struct contained_launch {
  container_launch launch;
  shim::start_request start;
  container_mounts mounts;
};

/// The pod's directories that lie in memory, by their paths outside the containers.
strings directories_in_memory(const job& self, const sandbox& shared);

/// Writes what the container needs into `directory`.
result<contained_launch> prepare_launch(const job& self, const sandbox& shared, const plan::container& spec,
                                        const local_image& image, const std::string& directory);
/// Makes the files that all of the pod's containers are given, and says what is missing from them.
result<strings> lay_out_pod(const job& self, const sandbox& shared);

}  // namespace interlink::runner
