#pragma once

#include "common/io/files.hpp"
#include "runner/htcondor/job.hpp"

/// The pod on its machine's network: its names and its ports.
namespace interlink::runner {

/// The pod's /etc/hosts. On the machine's network it keeps the machine's own lines too.
std::string hosts_file(const job& self, std::string_view machines_file);

struct port_claims {
  std::vector<io::file> held;  // while these are open, no other pod on the machine gets the ports
  strings notices;
};

/// Fails, naming the port, if another process listens on one or another pod has claimed it.
result<port_claims> claim_ports(const std::vector<k8s::port>& ports);

}  // namespace interlink::runner
