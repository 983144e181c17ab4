#pragma once

#include "daemon/links/pod_session.hpp"

/// Kubernetes' protocol for port-forward: two SPDY streams for each TCP connection, one for its data and one for an
/// error.
namespace interlink::links {

inline constexpr std::string_view forward_protocol = "portforward.k8s.io";

/// Returns when the connection has closed. Its further tasks run in `tasks`.
task<> serve_port_forward(io::task_group* tasks, std::shared_ptr<pod_session> session,
                          std::shared_ptr<io::connection> peer, std::string unread);

}  // namespace interlink::links
