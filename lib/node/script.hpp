#pragma once

#include "node/capacity.hpp"
#include "os/loop.hpp"

namespace interlink::node {

/// Runs ClusterResourcesScript for at most 10 s, after which its process group is killed.
task<result<report>> run_resource_script(std::string script, strings environment);

}  // namespace interlink::node
