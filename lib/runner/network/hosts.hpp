#pragma once

#include "runner/htcondor/job.hpp"

namespace interlink::runner {

/// The pod's /etc/hosts. Unless its network is private, it keeps the machine's own lines too.
std::string hosts_file(const job& self, std::string_view machines_file);

}  // namespace interlink::runner
