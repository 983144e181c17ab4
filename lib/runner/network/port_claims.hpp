#pragma once

#include "common/io/files.hpp"
#include "common/k8s/pod_types.hpp"

/// Keeps two pods on one machine from counting on the same port. A port that is taken is a `fault::conflict`.
namespace interlink::runner {

/// While the result is open, no other pod gets this claim. `host_ip` is empty for all addresses.
result<io::file> claim_port(const k8s::port& port, std::string_view host_ip);

struct port_claims {
  std::vector<io::file> held;
  strings notices;
};

/// For a pod on the machine's network. It also fails if another process listens on one.
result<port_claims> claim_ports(const std::vector<k8s::port>& ports);

}  // namespace interlink::runner
