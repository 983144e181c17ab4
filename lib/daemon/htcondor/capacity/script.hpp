#pragma once

#include "daemon/htcondor/capacity/capacity.hpp"
#include "common/io/loop.hpp"

namespace interlink::node {

/// Runs ClusterResourcesScript and checks what it prints. After 10 s its process group is killed.
task<result<report>> run_resource_script(std::string script, strings environment);

}  // namespace interlink::node
