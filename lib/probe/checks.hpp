#pragma once

#include "os/loop.hpp"
#include "probe/gate.hpp"

/// Single attempts over the network.
namespace interlink::probe {

/// Where a pod is reached.
struct pod_address {
  std::string host;  // stands in where a handler names none
  int network = -1;  // the namespace of a private network
};

/// An HTTP, HTTPS, TCP or gRPC probe.
task<outcome> check_network(kube::handler action, pod_address pod, instant deadline);
/// An httpGet hook, for which any answer is a success.
task<outcome> call_http_hook(kube::handler action, pod_address pod, instant deadline);

}  // namespace interlink::probe
