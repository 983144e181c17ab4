#pragma once

#include "daemon/links/pod_session.hpp"

namespace interlink::links {

/// The socket of the commands `exec` and `port-forward`. It lies in the data directory, and only that directory's owner
/// can connect. A caller asks to upgrade /UID, and then opens streams as the daemon does on a link.
class admin_socket {
 public:
  explicit admin_socket(session_context context);

  result<> start();
  void close() { listener_.close(); }

 private:
  task<http::reply> handle_upgrade(http::request* request);
  task<> serve_caller(std::string uid, std::shared_ptr<io::connection> peer, std::string unread);

  session_context context_;
  io::file directory_;  // the socket's path goes through this descriptor
  http::server listener_;
};

/// The commands' side of it. The streams that are opened on the result go to the pod. The connection is served
/// in `tasks`.
task<result<std::shared_ptr<link::multiplexer>>> call_admin_socket(io::task_group* tasks, std::string data_directory,
                                                                   std::string uid);

}  // namespace interlink::links
