#pragma once

#include "link/messages.hpp"
#include "reach/spdy_connection.hpp"

/// Kubernetes' protocol for exec and attach: a SPDY stream for each of stdin, stdout, stderr, the terminal's size and
/// the result.
namespace interlink::reach {

inline constexpr std::string_view command_protocol = "v4.channel.k8s.io";

/// Which of them the caller has announced.
struct command_streams {
  bool input = false;
  bool output = false;
  bool errors = false;
  bool terminal = false;
};

/// The Status object that ends a session.
std::string status_of(const link::outcome& last);

/// Joins the caller to a session that has been opened on the link, until either ends.
task<> serve_command(command_streams wanted, link::stream_ptr pod, std::shared_ptr<os::channel> peer,
                     std::string unread);

}  // namespace interlink::reach
