#pragma once

#include <deque>

#include "daemon/frontends/kubelet/server/routes.hpp"
#include "daemon/k8s_client/client.hpp"
#include "daemon/server/message.hpp"

namespace interlink::kubelet {

struct authorized_caller {
  std::string name;
  std::string bound_node;  // that of the pod or the Node to which its token is bound, if any
};

/// Asks the API server who a caller of the kubelet's port is, and whether it may do what it asks.
/// It does so with a TokenReview and a SubjectAccessReview, whose results are cached, as by a kubelet.
class authenticator {
 public:
  authenticator(k8s_client::endpoint& server, std::string node);

  /// The caller, or the reply that rejects it: 401, 403, or 503 if the API server cannot be asked.
  task<std::expected<authorized_caller, http::reply>> authorize(const http::request* request,
                                                                node_permission permission);

 private:
  struct cached_review {
    json::value status;
    instant expires;
  };

  /// The status of a review, which is made unless a fresh one is at hand. Anyone can send a token, so the reviews
  /// for one that has never been authorized use a share of `untrusted_source`.
  task<result<json::value>> review(std::string path, json::object spec, std::optional<std::string> untrusted_source);
  void remember_authorized(const std::string& token_digest);

  k8s_client::client api_;  // for callers with a certificate or a token that has been authorized before
  k8s_client::client api_for_new_tokens_;
  std::string node_;
  std::map<std::string, cached_review> reviews_;  // by a digest of the review's spec
  io::quota new_token_reviews_;                   // those that are under way
  std::deque<std::string> authorized_tokens_;     // their digests, the latest last
};

}  // namespace interlink::kubelet
