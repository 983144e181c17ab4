#pragma once

#include "apiserver/client.hpp"
#include "http/message.hpp"

namespace interlink::kubelet {

/// Asks the API server who a caller of the kubelet's port is, and whether it may do what it asks.
/// Answers are remembered for as long as a kubelet remembers them.
class callers {
 public:
  callers(apiserver::endpoint& server, std::string node) : api_(server, 2), node_(std::move(node)) {}

  /// The caller's name, or the reply that turns it away. `subresource` is one of the Node's.
  task<std::expected<std::string, http::reply>> admit(const http::request* request, std::string verb,
                                                      std::string subresource);

 private:
  /// The status of a review, which is made unless a fresh one is at hand.
  task<result<json::value>> review(std::string path, json::object spec);

  struct remembered {
    json::value status;
    instant until;
  };

  apiserver::client api_;
  std::string node_;
  std::map<std::string, remembered> reviews_;  // by a digest of the question
  int waiting_token_reviews_ = 0;
};

}  // namespace interlink::kubelet
