#include "kubelet/callers.hpp"

#include "tls/certificates.hpp"

namespace interlink::kubelet {
namespace {

constexpr std::string_view token_reviews = "/apis/authentication.k8s.io/v1/tokenreviews";
constexpr std::string_view access_reviews = "/apis/authorization.k8s.io/v1/subjectaccessreviews";
constexpr std::size_t most_remembered_reviews = 1024;
/// Anyone can send a made-up token.
constexpr int most_waiting_token_reviews = 16;

bool is_favourable(const field& status) { return status["allowed"].flag() || status["authenticated"].flag(); }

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

std::unexpected<http::reply> cannot_tell(const error& cause) {
  return std::unexpected(http::refusal_reply(503, "the caller cannot be checked: " + cause.message));
}

}  // namespace

task<result<json::value>> callers::review(std::string path, json::object spec) {
  const auto key = tls::sha256(to_text(spec));
  if (const auto found = reviews_.find(key); found != reviews_.end() && steady_now() < found->second.until)
    co_return found->second.status;

  const int tokens = path == token_reviews ? 1 : 0;
  if (tokens > 0 && waiting_token_reviews_ >= most_waiting_token_reviews)
    co_return fail("too many tokens are being checked");
  const json::object question{{"spec", std::move(spec)}};
  waiting_token_reviews_ += tokens;
  const auto answer = co_await api_.create(std::move(path), question);
  waiting_token_reviews_ -= tokens;
  if (!answer) co_return answer;

  const auto status = field(*answer, "")["status"];
  if (!status) co_return fail("the review has no status");
  const auto now = steady_now();
  std::erase_if(reviews_, [now](const auto& entry) { return entry.second.until <= now; });
  // Made-up tokens must not push out the real ones.
  const bool is_good = is_favourable(status);
  const auto room = is_good ? most_remembered_reviews : most_remembered_reviews / 2;
  if (reviews_.size() < room) reviews_[key] = {status.value(), now + (is_good ? 120s : 10s)};
  co_return status.value();
}

task<std::expected<std::string, http::reply>> callers::admit(const http::request* request, std::string verb,
                                                             std::string subresource) {
  json::object subject;
  if (request->certified_caller) {
    subject = subject_of(*request->certified_caller);
  } else if (const auto token = request->bearer_token(); !token.empty()) {
    json::object question{{"token", valid_utf8(token)}};
    const auto reviewed = co_await review(std::string(token_reviews), std::move(question));
    if (!reviewed) co_return cannot_tell(reviewed.error());
    const field status(*reviewed, "");
    if (is_favourable(status)) subject = subject_of(status["user"]);
  }
  const std::string user = field(subject["user"], "").text();
  if (user.empty())
    co_return std::unexpected(http::refusal_reply(401, "a client certificate or a token of the cluster is needed"));

  subject["resourceAttributes"] = json::object{
      {"verb", verb}, {"version", "v1"}, {"resource", "nodes"}, {"subresource", subresource}, {"name", node_}};
  const auto reviewed = co_await review(std::string(access_reviews), std::move(subject));
  if (!reviewed) co_return cannot_tell(reviewed.error());
  if (is_favourable(field(*reviewed, ""))) co_return user;
  co_return std::unexpected(http::refusal_reply(403, cat(quote(user), " may not ", verb, " nodes/", subresource)));
}

}  // namespace interlink::kubelet
