#pragma once

#include "daemon/frontends/kubelet/server/channel_frames.hpp"
#include "daemon/links/pod_session.hpp"

/// Kubernetes' protocols for port-forward: two streams for each TCP connection, one for its data and one for an error.
namespace interlink::links {

/// Over SPDY, where the caller opens a pair of streams whenever it needs a connection.
inline constexpr std::string_view forward_protocol = "portforward.k8s.io";
/// The WebSocket subprotocol that carries the bytes of such a SPDY connection.
inline constexpr std::string_view tunneled_forward_protocol = "SPDY/3.1+portforward.k8s.io";

/// Returns when the connection has closed. Its further tasks run in `tasks`.
task<> serve_port_forward(io::task_group* tasks, std::shared_ptr<pod_session> session,
                          std::shared_ptr<io::connection> peer, std::string unread);
/// The same over a WebSocket's channels, with one TCP connection for each of `ports`. It ends when they all have.
task<> serve_websocket_forward(io::task_group* tasks, channels::subprotocol spoken, std::vector<std::uint16_t> ports,
                               std::shared_ptr<pod_session> session, std::shared_ptr<io::connection> peer,
                               std::string unread);

}  // namespace interlink::links
