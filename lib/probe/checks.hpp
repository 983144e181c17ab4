#pragma once

#include "os/loop.hpp"
#include "probe/gate.hpp"

/// Single attempts over the network. `address` is the pod's, and stands in where the handler names no host.
namespace interlink::probe {

/// An HTTP, HTTPS, TCP or gRPC probe.
task<outcome> check_network(kube::handler action, std::string address, instant deadline);
/// An httpGet hook, for which any answer is a success.
task<outcome> call_http_hook(kube::handler action, std::string address, instant deadline);

}  // namespace interlink::probe
