#pragma once

#include "apiserver/client.hpp"

namespace interlink::kubelet {

/// The node's Lease, which is its heartbeat and also keeps a second daemon from being the same node.
/// It is not given back at a stop, so that a restart finds it waiting.
class lease {
 public:
  lease(apiserver::endpoint& server, std::string node, std::string holder)
      : api_(server, 1), node_(std::move(node)), holder_(std::move(holder)) {}

  /// Takes or renews it. `fault::refused` means that another holds it. With a `node_uid` it goes when the Node does.
  task<result<>> renew(std::string node_uid);
  [[nodiscard]] bool is_held() const { return steady_now() < held_until_; }

 private:
  [[nodiscard]] bool is_abandoned(const field& present);

  apiserver::client api_;
  std::string node_;
  std::string holder_;
  instant held_until_;
  std::string seen_version_;  // of another's
  instant seen_since_;
};

}  // namespace interlink::kubelet
