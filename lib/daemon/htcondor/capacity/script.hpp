#pragma once

#include "common/io/loop.hpp"
#include "daemon/htcondor/capacity/capacity.hpp"

namespace interlink::capacity {

/// Runs ClusterResourcesScript and checks what it prints. After 10 s its process group is killed.
task<result<report>> run_resource_script(std::string script, strings environment);

}  // namespace interlink::capacity
