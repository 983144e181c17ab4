#include "runner/image/registry.hpp"

#include <fcntl.h>

#include "common/io/task_group.hpp"
#include "runner/image/digest.hpp"
#include "support/loopback.hpp"
#include "support/property.hpp"

using namespace interlink;

namespace {

std::string registry_reply(int status, std::string_view headers = "", std::string_view body = "") {
  return cat("HTTP/1.1 ", status, " X\r\nConnection: close\r\nContent-Length: ", body.size(), "\r\n", headers, "\r\n",
             body);
}

/// An HTTP server on loopback that records the heads of its requests.
class test_registry {
 public:
  using handler = std::function<std::string(const std::string& head)>;

  explicit test_registry(handler respond) : respond_(std::move(respond)) {
    fcntl(listener_.socket.get(), F_SETFL, O_NONBLOCK);
    tasks_.spawn("a test's registry", serve());
  }

  [[nodiscard]] std::string authority() const { return cat("127.0.0.1:", listener_.port); }
  [[nodiscard]] image::registry client(std::string login = "") const {
    return {k8s::image_name::parse(authority() + "/team/app:v1").value(), std::move(login)};
  }
  [[nodiscard]] const strings& requests() const { return requests_; }

 private:
  task<> serve() {
    for (;;) {
      io::file accepted(accept4(listener_.socket.get(), nullptr, nullptr, SOCK_CLOEXEC));
      if (accepted) co_await respond_to(io::stream(std::move(accepted)));
      co_await io::sleep_for(1ms);
    }
  }

  task<> respond_to(io::stream peer) {
    std::string head;
    while (!head.contains("\r\n\r\n")) {
      const auto more = co_await peer.read();
      if (more.empty()) co_return;
      head += more;
    }
    requests_.push_back(head);
    co_await peer.write(respond_(head));
  }

  loopback_listener listener_;
  handler respond_;
  strings requests_;
  io::task_group tasks_;
};

test_registry::handler always_reply(int status, std::string_view headers = "", std::string_view body = "") {
  return [reply = registry_reply(status, headers, body)](const std::string& /*head*/) { return reply; };
}

std::string digest_of(std::string_view body) { return "sha256:" + image::sha256(body); }

std::string bearer_challenge(const test_registry& tokens) {
  return cat("WWW-Authenticate: Bearer realm=\"http://", tokens.authority(), "/token\",service=\"reg\"\r\n");
}

}  // namespace

TEST_CASE("the registry client trades its login for a token, once") {
  const test_registry tokens(always_reply(200, "", R"({"access_token":"t0ken"})"));
  const test_registry server([&](const std::string& head) {
    if (head.contains("Authorization: Bearer t0ken\r\n")) return registry_reply(200, "", "body");
    return registry_reply(401, bearer_challenge(tokens));
  });
  auto client = server.client("bG9naW4=");
  CHECK(io::run(client.manifest(digest_of("body"))).value() == "body");
  CHECK(io::run(client.small_blob(digest_of("body"))).value() == "body");

  REQUIRE(tokens.requests().size() == 1);
  CHECK(tokens.requests()[0].starts_with("GET /token?service=reg&scope=repository"));
  CHECK(tokens.requests()[0].contains("Authorization: Basic bG9naW4=\r\n"));
  CHECK_FALSE(join(server.requests(), "").contains("bG9naW4="));
}

TEST_CASE("a token service's failure is the pull's error") {
  const auto error_with = [](int status, std::string_view body) {
    const test_registry tokens(always_reply(status, "", body));
    const test_registry server(always_reply(401, bearer_challenge(tokens)));
    auto client = server.client();
    return io::run(client.manifest(digest_of(""))).error().message;
  };
  CHECK(error_with(403, "wrong password").ends_with("answered 403: wrong password"));
  CHECK(error_with(200, "{}") == "the token service gave no token");
  CHECK(error_with(200, R"({"token":"a\r\nX: y"})") == "the token service gave no token");
}

TEST_CASE("the login follows a redirect within the registry, and none to another server") {
  const test_registry store(always_reply(200, "", "blob"));
  const test_registry server([&](const std::string& head) {
    if (!head.contains("Authorization: Basic bG9naW4=")) return registry_reply(401, "WWW-Authenticate: Basic\r\n");
    if (head.starts_with("GET /v2/")) return registry_reply(307, "Location: /moved\r\n");
    return registry_reply(307, cat("Location: http://", store.authority(), "/blob\r\n"));
  });
  auto client = server.client("bG9naW4=");
  CHECK(io::run(client.small_blob(digest_of("blob"))).value() == "blob");
  REQUIRE(store.requests().size() == 1);
  CHECK_FALSE(store.requests()[0].contains("Authorization"));
}

TEST_CASE("a registry's redirects must end, and lead to HTTP") {
  for (const auto* location : {"/again", "ftp://127.0.0.1/blob"}) {
    const test_registry server(always_reply(302, cat("Location: ", location, "\r\n")));
    auto client = server.client();
    CHECK_FALSE(io::run(client.small_blob(digest_of(""))));
    CHECK(server.requests().size() <= 11);
  }
}

TEST_CASE("a manifest or blob with another digest is refused") {
  const test_registry server(always_reply(200, "", "forged"));
  auto client = server.client();
  CHECK(io::run(client.manifest(digest_of("real"))).error().message.ends_with("has another digest"));
  CHECK(io::run(client.small_blob(digest_of("real"))).error().message.ends_with("has another digest"));
}

TEST_CASE("a tag is resolved by a HEAD, or else from its manifest") {
  const test_registry modern(always_reply(200, cat("Docker-Content-Digest: ", digest_of("one"), "\r\n")));
  auto client = modern.client();
  CHECK(io::run(client.resolve()).value() == digest_of("one"));
  REQUIRE(modern.requests().size() == 1);
  CHECK(modern.requests()[0].starts_with("HEAD /v2/team/app/manifests/v1 "));

  const test_registry plain(always_reply(200, "Docker-Content-Digest: ../x\r\n", "two"));
  client = plain.client();
  CHECK(io::run(client.resolve()).value() == digest_of("two"));
}

TEST_CASE("a registry's error keeps its code and message") {
  const test_registry server(always_reply(404, "", R"({"errors":[{"code":"MANIFEST_UNKNOWN","message":"no tag"}]})"));
  auto client = server.client();
  const auto failure = io::run(client.resolve()).error();
  CHECK(failure.kind == fault::rejected);
  CHECK(failure.message == server.authority() + " answered 404: MANIFEST_UNKNOWN no tag");
}
