#pragma once

#include "condor/client.hpp"
#include "schedd/description.hpp"

namespace interlink::schedd {

/// A real schedd, through HTCondor's tools. `tools` must outlive it.
std::unique_ptr<connection> connect_through(condor::client& tools, submitter from);

}  // namespace interlink::schedd
