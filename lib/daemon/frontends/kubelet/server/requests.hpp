#pragma once

#include "daemon/frontends/kubelet/server/remote_command.hpp"
#include "daemon/jobs/pods/log_stream.hpp"

/// What the API server asks of a kubelet. No IO.
namespace interlink::kubelet {

/// The options of /containerLogs. The pod and the container are left for the caller to fill.
result<pods::log_request> read_log_options(std::string_view query, timestamp now);

/// What to run, and which streams the caller wants.
struct command_options {
  strings command;
  links::command_streams streams;
};

/// The options of /exec and /attach.
result<command_options> read_command_options(std::string_view query);

/// The ports of /portForward over a WebSocket's channels. Each `port` has one or more, with commas between them.
result<std::vector<std::uint16_t>> read_forward_ports(std::string_view query);

}  // namespace interlink::kubelet
