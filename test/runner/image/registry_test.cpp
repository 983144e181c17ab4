#include "runner/image/registry.hpp"

#include <fcntl.h>

#include "common/io/task_group.hpp"
#include "runner/image/blob_reader.hpp"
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

/// Gives the replies in turn, and the last one from then on.
test_registry::handler reply_in_turn(strings replies) {
  return [replies = std::move(replies), next = std::size_t{0}](const std::string& /*head*/) mutable {
    return replies[std::min(next++, replies.size() - 1)];
  };
}

std::string cut_short(std::string reply, std::size_t missing) { return reply.erase(reply.size() - missing); }

result<std::string> whole_blob(const test_registry& server, duration timeout) {
  auto client = server.client();
  image::retry_schedule retries(timeout);
  image::blob_reader blob(client, digest_of(""), retries, [](std::string_view /*why*/) {});
  for (std::string all;;) {
    auto chunk = io::run(blob.read());
    if (!chunk) return chunk;
    if (chunk->empty()) return all;
    all += *chunk;
  }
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

TEST_CASE("a Bearer challenge is found among others, in one header or many") {
  const test_registry tokens(always_reply(200, "", R"({"token":"t"})"));
  const auto bearer = bearer_challenge(tokens);
  for (const auto& headers : {"WWW-Authenticate: Negotiate\r\n" + bearer + "WWW-Authenticate: Basic realm=x\r\n",
                              replace_all(bearer, "Bearer", "Basic realm=\"x\", Bearer")}) {
    const test_registry server([&](const std::string& head) {
      return head.contains("Bearer t\r\n") ? registry_reply(200, "", "body") : registry_reply(401, headers);
    });
    auto client = server.client();
    CHECK(io::run(client.manifest(digest_of("body"))).value_or("") == "body");
  }
}

TEST_CASE("a 401 behind a redirect is answered, and the login stays with the registry") {
  const test_registry tokens(always_reply(200, "", R"({"token":"t"})"));
  const test_registry mirror([&](const std::string& head) {
    if (head.contains("Bearer t\r\n")) return registry_reply(200, "", "blob");
    return registry_reply(401, replace_all(bearer_challenge(tokens), "\r\n", ",scope=\"renamed\"\r\n"));
  });
  const test_registry server([&](const std::string& head) {
    if (head.starts_with("GET /v2/")) return registry_reply(307, "Location: /moved\r\n");
    if (!head.contains("Basic bG9naW4=")) return registry_reply(401, "WWW-Authenticate: Basic\r\n");
    return registry_reply(307, cat("Location: http://", mirror.authority(), "/blob\r\n"));
  });
  auto client = server.client("bG9naW4=");
  CHECK(io::run(client.small_blob(digest_of("blob"))).value_or("") == "blob");
  REQUIRE(tokens.requests().size() == 1);
  CHECK(tokens.requests()[0].contains("scope=renamed "));
  CHECK_FALSE((tokens.requests()[0] + join(mirror.requests(), "")).contains("bG9naW4="));
}

TEST_CASE("only a transient failure of a registry is retried") {
  for (const int status : {408, 429, 500, 503, 403, 404}) {
    const test_registry server(reply_in_turn({registry_reply(status), registry_reply(200, "", "body")}));
    auto client = server.client();
    const bool is_transient = status != 403 && status != 404;
    CHECK(io::run(client.manifest(digest_of("body"))).has_value() == is_transient);
  }
}

TEST_CASE("a cut blob is resumed, whether or not the server knows ranges") {
  const auto whole = registry_reply(200, "", "0123456789");
  const auto rest = registry_reply(206, "Content-Range: bytes 4-9/10\r\n", "456789");
  const test_registry server(reply_in_turn({cut_short(whole, 6), "", registry_reply(502), cut_short(rest, 3), whole}));
  CHECK(whole_blob(server, 1min).value_or("") == "0123456789");
  CHECK(server.requests().at(3).contains("Range: bytes=4-\r\n"));
  CHECK(server.requests().at(4).contains("Range: bytes=7-\r\n"));

  const test_registry skipping(reply_in_turn({cut_short(whole, 8), rest}));
  CHECK(whole_blob(skipping, 1min).error().message.starts_with("another range"));
  const test_registry at_the_end(reply_in_turn({cut_short(whole, 1), registry_reply(416)}));
  CHECK(whole_blob(at_the_end, 1min).value_or("") == "012345678");
  const test_registry stuck(reply_in_turn({cut_short(whole, 6)}));
  CHECK(whole_blob(stuck, 50ms).error().kind == fault::timed_out);
}

TEST_CASE("a pull retries for its whole timeout only once it has something to lose") {
  const auto time_spent = [](image::retry_schedule& retries, duration retry_after) {
    duration spent{};
    while (const auto delay = retries.next_delay(instant() + spent, retry_after)) spent += *delay;
    return spent;
  };
  image::retry_schedule retries(15min);
  CHECK(time_spent(retries, 0s) == 700ms);
  retries = image::retry_schedule(15min);
  CHECK(time_spent(retries, 4s) == 8s);
  for (const duration retry_after : {0h, 1h}) {
    retries.progressed();
    CHECK(time_spent(retries, retry_after) == 15min);
  }
}
