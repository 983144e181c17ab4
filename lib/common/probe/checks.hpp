#pragma once

#include "common/io/loop.hpp"
#include "common/probe/gate.hpp"

/// Single attempts over the network.
namespace interlink::probe {

/// Asked before each connection. If the listener would not be the pod's own, it gives the attempt's outcome.
using listener_check =
    std::function<task<std::optional<outcome>>(std::string host, std::uint16_t port, instant deadline)>;

/// Where a pod is reached.
struct pod_address {
  std::string host;               // stands in where a handler names none
  int network = -1;               // the namespace of a private network
  listener_check check_listener;  // for a pod on its machine's network
};

outcome connection_failure(const std::string& host, std::uint16_t port, std::string_view cause);
outcome foreign_listener(std::uint16_t port);
/// A `listener_check` for the daemon, which cannot see the machine's sockets and goes by its runner's last report.
task<std::optional<outcome>> check_reported_listener(journal::port_holders reported, std::string host,
                                                     std::uint16_t port, instant deadline);

/// An HTTP, HTTPS, TCP or gRPC probe.
task<outcome> check_network(k8s::handler action, pod_address pod, instant deadline);
/// An httpGet hook, for which any answer is a success.
task<outcome> call_http_hook(k8s::handler action, pod_address pod, instant deadline);

}  // namespace interlink::probe
