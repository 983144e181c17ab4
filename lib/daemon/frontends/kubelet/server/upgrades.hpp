#pragma once

#include "daemon/frontends/kubelet/server/remote_command.hpp"
#include "daemon/links/pod_session.hpp"

/// The choice of a session's protocol. Each function gives the reply that switches to it and then serves the session
/// in `tasks`, or else the reason why the caller can have none.
namespace interlink::kubelet {

result<http::reply> upgrade_for_command(const http::request& request, io::task_group& tasks,
                                        links::command_streams announced, const links::session_opener& open_session);
result<http::reply> upgrade_for_forward(const http::request& request, io::task_group& tasks,
                                        const std::shared_ptr<links::pod_session>& session);

}  // namespace interlink::kubelet
