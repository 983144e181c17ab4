#pragma once

#include "common/link/messages.hpp"
#include "daemon/frontends/kubelet/server/channel_frames.hpp"
#include "daemon/frontends/kubelet/server/spdy_connection.hpp"

/// Kubernetes' protocol for exec and attach: a SPDY stream or a WebSocket's channel for each of stdin, stdout, stderr,
/// the terminal's size and the result.
namespace interlink::links {

/// Over SPDY.
inline constexpr std::string_view command_protocol = "v4.channel.k8s.io";

/// Which of them the caller has announced.
struct command_streams {
  bool input = false;
  bool output = false;
  bool errors = false;
  bool terminal = false;
};

/// The Status object that ends a session.
std::string status_of(const link::outcome& outcome);

/// Starts the command, or the attach, on the pod's link.
using session_opener = std::function<task<result<link::stream_ptr>>()>;

/// Opens the session once the caller has made all its streams, so that a call which fails before then has run nothing.
/// Returns when the connection has closed. Its further tasks run in `tasks`.
task<> serve_command(io::task_group* tasks, command_streams announced, session_opener open_session,
                     std::shared_ptr<io::connection> peer, std::string unread);
/// The same over a WebSocket, whose channels are there from the start.
task<> serve_websocket_command(io::task_group* tasks, channels::subprotocol spoken, command_streams announced,
                               session_opener open_session, std::shared_ptr<io::connection> peer, std::string unread);

}  // namespace interlink::links
