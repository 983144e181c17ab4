#pragma once

#include "daemon/htcondor/schedd/description.hpp"
#include "daemon/htcondor/tools/client.hpp"

namespace interlink::schedd {

/// A real schedd, through HTCondor's tools. `tools` must outlive it.
std::unique_ptr<connection> connect_through(condor::client& tools, submitter from);

/// The job attribute that names the node which took the pod.
inline constexpr std::string_view node_attribute = "InterlinkNode";
/// Removes the jobs that another instance submitted as that node. The two names need no escaping.
task<result<>> remove_jobs_of(condor::client* tools, std::string instance, std::string node);

}  // namespace interlink::schedd
