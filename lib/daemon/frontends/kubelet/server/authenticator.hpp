#pragma once

#include <deque>

#include "daemon/k8s_client/client.hpp"
#include "daemon/server/message.hpp"

namespace interlink::kubelet {

/// Asks the API server who a caller of the kubelet's port is, and whether it may do what it asks.
/// Answers are remembered for as long as a kubelet remembers them.
class authenticator {
 public:
  authenticator(k8s_client::endpoint& server, std::string node);

  /// The caller's name, or the reply that turns it away. `subresource` is one of the Node's.
  task<std::expected<std::string, http::reply>> admit(const http::request* request, std::string verb,
                                                      std::string subresource);

 private:
  struct remembered {
    json::value status;
    instant until;
  };

  /// The status of a review, which is made unless a fresh one is at hand. Anyone can send a token, so the reviews
  /// for one that has never been authorized use a share of `untrusted_source`.
  task<result<json::value>> review(std::string path, json::object spec, std::optional<std::string> untrusted_source);
  void remember_authorized(const std::string& token_digest);

  k8s_client::client api_;  // for callers with a certificate or a token that has been authorized before
  k8s_client::client api_for_new_tokens_;
  std::string node_;
  std::map<std::string, remembered> reviews_;  // by a digest of the question
  io::quota new_token_reviews_;                // those that are under way
  std::deque<std::string> authorized_tokens_;  // their digests, the latest last
};

}  // namespace interlink::kubelet
