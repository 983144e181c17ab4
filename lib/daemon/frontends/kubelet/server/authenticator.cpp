#include "daemon/frontends/kubelet/server/authenticator.hpp"

#include "daemon/tls/certificates.hpp"

namespace interlink::kubelet {
namespace {

constexpr std::string_view token_reviews = "/apis/authentication.k8s.io/v1/tokenreviews";
constexpr std::string_view access_reviews = "/apis/authorization.k8s.io/v1/subjectaccessreviews";
constexpr std::size_t max_cached_reviews = 1024;
/// All of them take the API server a second or so.
constexpr io::quota::bounds new_token_review_bounds{.total = 512, .per_holder = 16};
constexpr duration granted_review_lifetime = 120s;
constexpr duration denied_review_lifetime = 10s;
constexpr std::size_t max_authorized_tokens = 256;

bool is_granted(const field& status) { return status["allowed"].flag() || status["authenticated"].flag(); }

/// The fields of a SubjectAccessReview that say who asks.
json::object subject_of(const tls::subject& certified) {
  json::array groups(certified.organisations.begin(), certified.organisations.end());
  groups.emplace_back("system:authenticated");
  return {{"user", valid_utf8(certified.name)}, {"groups", std::move(groups)}};
}

json::object subject_of(const field& user) {
  json::object subject{{"user", user["username"].text()}};
  for (const auto* key : {"uid", "groups", "extra"}) {
    if (user[key]) subject[key] = user[key].value();
  }
  return subject;
}

std::unexpected<http::reply> review_failed(const error& cause) {
  return std::unexpected(http::error_reply(503, "the caller cannot be checked: " + cause.message));
}

}  // namespace

authenticator::authenticator(k8s_client::endpoint& server, std::string node)
    : api_(server, 2),
      api_for_new_tokens_(server, 2),
      node_(std::move(node)),
      new_token_reviews_("token_reviews", new_token_review_bounds) {}

void authenticator::remember_authorized(const std::string& token_digest) {
  std::erase(authorized_tokens_, token_digest);
  authorized_tokens_.push_back(token_digest);
  if (authorized_tokens_.size() > max_authorized_tokens) authorized_tokens_.pop_front();
}

task<result<json::value>> authenticator::review(std::string path, json::object spec,
                                                std::optional<std::string> untrusted_source) {
  const auto key = tls::sha256(to_text(spec));
  if (const auto found = reviews_.find(key); found != reviews_.end() && steady_now() < found->second.expires)
    co_return found->second.status;

  io::quota::permit permit;
  if (untrusted_source) {
    permit = new_token_reviews_.take(*untrusted_source);
    if (!permit) co_return fail("too many tokens from this address are being checked");
  }
  auto& api = untrusted_source ? api_for_new_tokens_ : api_;
  const json::object review_request{{"spec", std::move(spec)}};
  const auto response = co_await api.create(std::move(path), review_request);
  if (!response) co_return response;

  const auto status = field(*response, "")["status"];
  if (!status) co_return fail("the review has no status");
  const auto now = steady_now();
  std::erase_if(reviews_, [now](const auto& entry) { return entry.second.expires <= now; });
  // Tokens that have no permission here, made up or not, must not push out the others.
  const bool is_trusted = !untrusted_source || status["allowed"].flag();
  const auto capacity = is_trusted ? max_cached_reviews : max_cached_reviews / 2;
  if (reviews_.size() < capacity)
    reviews_[key] = {status.value(), now + (is_granted(status) ? granted_review_lifetime : denied_review_lifetime)};
  co_return status.value();
}

task<std::expected<authorized_caller, http::reply>> authenticator::authorize(const http::request* request,
                                                                             node_permission permission) {
  const auto token = request->bearer_token();
  const auto token_digest = tls::sha256(token);
  std::optional<std::string> untrusted_source;
  if (!request->certified_caller && !std::ranges::contains(authorized_tokens_, token_digest))
    untrusted_source = request->source;

  json::object subject;
  strings bound_nodes;
  if (request->certified_caller) {
    subject = subject_of(*request->certified_caller);
  } else if (!token.empty()) {
    json::object review_request{{"token", valid_utf8(token)}};
    const auto reviewed = co_await review(std::string(token_reviews), std::move(review_request), untrusted_source);
    if (!reviewed) co_return review_failed(reviewed.error());
    const field status(*reviewed, "");
    if (is_granted(status)) subject = subject_of(status["user"]);
    bound_nodes = status["user"]["extra"]["authentication.kubernetes.io/node-name"].texts();
  }
  const std::string user = field(subject["user"], "").text();
  if (user.empty())
    co_return std::unexpected(http::error_reply(401, "a client certificate or a token of the cluster is needed"));

  subject["resourceAttributes"] = json::object{{"verb", permission.verb},
                                               {"version", "v1"},
                                               {"resource", "nodes"},
                                               {"subresource", permission.subresource},
                                               {"name", node_}};
  const auto reviewed = co_await review(std::string(access_reviews), std::move(subject), untrusted_source);
  if (!reviewed) co_return review_failed(reviewed.error());
  if (is_granted(field(*reviewed, ""))) {
    if (!request->certified_caller) remember_authorized(token_digest);
    co_return authorized_caller{user, join(bound_nodes, ",")};
  }
  co_return std::unexpected(
      http::error_reply(403, cat(quote(user), " may not ", permission.verb, " nodes/", permission.subresource)));
}

}  // namespace interlink::kubelet
