#pragma once

#include "daemon/links/pod_session.hpp"

namespace interlink::reach {

/// The socket of the commands `exec` and `port-forward`. It lies in the data folder, and only that folder's owner can
/// connect. A caller asks to upgrade /UID, and then opens streams as the daemon does on a link.
/// It lives as long as the loop runs.
class local_door {
 public:
  explicit local_door(gateway way);

  result<> start();
  void close() { listener_.close(); }

 private:
  task<http::reply> answer(http::request* request);
  task<> serve_caller(std::string uid, std::shared_ptr<os::channel> peer, std::string unread);

  gateway way_;
  os::file folder_;
  http::server listener_;
};

/// The commands' side of it. The streams that are opened on the answer go to the pod.
task<result<std::shared_ptr<link::multiplexer>>> call_local_door(std::string data_folder, std::string uid);

}  // namespace interlink::reach
