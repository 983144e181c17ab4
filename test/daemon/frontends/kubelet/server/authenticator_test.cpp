#include "daemon/frontends/kubelet/server/authenticator.hpp"

#include <catch2/catch_test_macros.hpp>

#include "common/io/task_group.hpp"
#include "support/fake_api_server.hpp"

using namespace interlink;

namespace {

constexpr const char* token_review_path = "/apis/authentication.k8s.io/v1/tokenreviews";
constexpr const char* access_review_path = "/apis/authorization.k8s.io/v1/subjectaccessreviews";
constexpr kubelet::node_permission get_metrics{"get", "metrics"};
constexpr kubelet::node_permission create_proxy{"create", "proxy"};

fake_api_server::response review_with(const json::object& status) {
  return fake_api_server::ok(json::object{{"status", status}});
}

json::value review_spec(const fake_api_server::request& sent) { return parse_json(sent.body).value().at("spec"); }

http::request with_token(const std::string& token, const std::string& source = "a") {
  return {.headers = {{"authorization", "Bearer " + token}}, .source = source};
}

/// A cluster in which the token "valid" is the user "scraper", and every user may only `get`.
struct reviewing_cluster {
  reviewing_cluster() {
    api.on("POST", token_review_path, [](const auto& sent) {
      const json::object user{{"username", "scraper"}, {"groups", json::array(1, "monitoring")}};
      return review_with({{"authenticated", review_spec(sent).at("token") == "valid"}, {"user", user}});
    });
    api.on("POST", access_review_path, [](const auto& sent) {
      return review_with({{"allowed", review_spec(sent).at("resourceAttributes").at("verb") == "get"}});
    });
  }

  /// The user's name, or the status of the rejection.
  task<std::string> outcome_of(http::request request, kubelet::node_permission permission) {
    const auto user = co_await authenticator.authorize(&request, permission);
    co_return user ? user->name : cat(user.error().status);
  }

  std::string authorize(http::request request, kubelet::node_permission permission = get_metrics) {
    return io::run(outcome_of(std::move(request), permission));
  }

  fake_api_server api;
  kubelet::authenticator authenticator{api, "pool"};
};

task<> collect_outcome(reviewing_cluster* cluster, http::request request, strings* outcomes) {
  auto outcome = co_await cluster->outcome_of(std::move(request), get_metrics);
  outcomes->push_back(std::move(outcome));
}

}  // namespace

TEST_CASE("a caller of the kubelet's port without a valid credential gets 401") {
  reviewing_cluster cluster;
  CHECK(cluster.authorize({}) == "401");
  CHECK(cluster.api.requests.empty());
  CHECK(cluster.authorize(with_token("expired")) == "401");
  CHECK(cluster.api.count("POST", access_review_path) == 0);
}

TEST_CASE("a token's user and groups are reviewed for this node's subresource") {
  reviewing_cluster cluster;
  CHECK(cluster.authorize(with_token("valid")) == "scraper");
  CHECK(review_spec(cluster.api.requests.back()) == parse_json(R"({"user": "scraper", "groups": ["monitoring"],
    "resourceAttributes": {"verb": "get", "version": "v1", "resource": "nodes", "subresource": "metrics",
    "name": "pool"}})")
                                                        .value());
}

TEST_CASE("a client certificate needs no token review, but still a permission") {
  reviewing_cluster cluster;
  const http::request request{.certified_caller = tls::subject{"apiserver", {"admins"}}};
  CHECK(cluster.authorize(request) == "apiserver");
  CHECK(to_text(review_spec(cluster.api.requests.back()).at("groups")) == R"(["admins","system:authenticated"])");
  CHECK(cluster.authorize(request, create_proxy) == "403");
  CHECK(cluster.api.count("POST", token_review_path) == 0);
}

TEST_CASE("a cached review serves only the permission that it was made for") {
  reviewing_cluster cluster;
  CHECK(cluster.authorize(with_token("valid")) == "scraper");
  CHECK(cluster.authorize(with_token("valid")) == "scraper");
  CHECK(cluster.api.requests.size() == 2);
  CHECK(cluster.authorize(with_token("valid"), create_proxy) == "403");
}

TEST_CASE("a review that fails gives 503, and is made again for the next request") {
  for (const auto* path : {token_review_path, access_review_path}) {
    for (const auto& failure : {fake_api_server::status(403), fake_api_server::ok(json::object())}) {
      reviewing_cluster cluster;
      cluster.api.always("POST", path, failure);
      CHECK(cluster.authorize(with_token("valid")) == "503");
      CHECK(cluster.authorize(with_token("valid")) == "503");
      CHECK(cluster.api.count("POST", path) == 2);
    }
  }
}

TEST_CASE("unknown tokens from one address have a bounded share of the reviews") {
  reviewing_cluster cluster;
  strings outcomes;
  io::task_group callers;
  for (int index = 0; index < 100; ++index)
    callers.spawn("a test", collect_outcome(&cluster, with_token(cat("unknown", index)), &outcomes));
  callers.spawn("a test", collect_outcome(&cluster, with_token("valid", "b"), &outcomes));
  io::run(callers.join());
  CHECK(std::ranges::count(outcomes, "401") == 16);
  CHECK(std::ranges::count(outcomes, "503") == 84);
  CHECK(std::ranges::count(outcomes, "scraper") == 1);
}

TEST_CASE("a token that is bound to a node tells which") {
  reviewing_cluster cluster;
  cluster.api.on("POST", token_review_path, [](const auto& /*sent*/) {
    const json::object extra{{"authentication.kubernetes.io/node-name", json::array(1, "worker1")}};
    return review_with({{"authenticated", true}, {"user", json::object{{"username", "agent"}, {"extra", extra}}}});
  });
  const auto request = with_token("bound");
  CHECK(io::run(cluster.authenticator.authorize(&request, get_metrics)).value().bound_node == "worker1");
}
