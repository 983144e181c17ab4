#include "http/server.hpp"

#include "http/reader.hpp"
#include "os/stream.hpp"
#include "support/property.hpp"

using namespace interlink;

namespace {

task<http::reply> echo_size(http::request* request) {
  if (request->path == "/bug") throw std::logic_error("a bug");
  co_return http::reply{.body = cat("size ", request->body.size())};
}

struct test_server {
  explicit test_server(http::limits bounds)
      : listener([](http::request& request) { return echo_size(&request); }, bounds) {}
  test_server(const test_server&) = delete;
  test_server& operator=(const test_server&) = delete;
  ~test_server() {  // NOLINT(bugprone-exception-escape)
    listener.close();
    os::run(listener.drain(steady_now()));
    os::run(os::sleep_for(1ms));
  }

  [[nodiscard]] os::stream send(std::string bytes) const {
    auto client =
        os::run(os::stream::connect("127.0.0.1", static_cast<std::uint16_t>(port), steady_now() + 60s)).value();
    os::run(client.write(std::move(bytes)));
    return client;
  }

  http::server listener;
  int port = listener.listen("127.0.0.1", 0).value();
};

}  // namespace

TEST_CASE("a request reads the same however it is cut up") {
  for_all([](const std::string& body, bool chunked) {
    const auto framed = chunked ? cat("Transfer-Encoding: chunked\r\n\r\n",
                                      body.empty() ? "" : cat(to_hex(body.size()), "\r\n", body, "\r\n"), "0\r\n\r\n")
                                : cat("Content-Length: ", body.size(), "\r\n\r\n", body);
    auto unsent = "GET /status?a=b HTTP/1.1\r\ninterlink-http-session: s\r\n" + framed;
    http::request request;
    http::request_reader reader(request);
    for (std::string offered; !unsent.empty();) {
      const auto count = *rc::gen::inRange<std::size_t>(1, 40);
      offered += unsent.substr(0, count);
      unsent.erase(0, count);
      offered.erase(0, reader.take(offered).value());
    }
    RC_ASSERT(reader.is_done() && request.body == body && request.path == "/status" && request.query == "a=b" &&
              request.session == "s");
  });
}

TEST_CASE("clients that are silent or slow are dropped") {
  const test_server server({.request = 10ms});
  for (const auto* sent : {"", "GET / HT", "GET / HTTP/1.1\r\nContent-Length: 5\r\n\r\nab"}) {
    const auto client = server.send(sent);
    CHECK(os::run(client.read()).empty());
    CHECK(client.is_open());
  }
}

TEST_CASE("connections and bodies past the server's means get 503") {
  const test_server server({.connections = 1, .body_memory = 100'000});
  const auto first = server.send("GET / HTTP/1.1\r\nExpect: 100-continue\r\nContent-Length: 200000\r\n\r\n");
  CHECK(os::run(first.read()).starts_with("HTTP/1.1 100"));
  CHECK(os::run(server.send("GET / HTTP/1.1\r\n\r\n").read()).contains("connections"));
  os::run(first.write(std::string(200'000, 'x')));
  CHECK(os::run(first.read()).starts_with("HTTP/1.1 503"));
}

TEST_CASE("a bug in a handler is one 500") {
  const test_server server({});
  const auto client = server.send("GET /bug HTTP/1.1\r\n\r\n");
  CHECK(os::run(client.read()).starts_with("HTTP/1.1 500"));
  os::run(client.write("PUT / HTTP/1.1\r\nContent-Length: 2\r\n\r\nab"));
  CHECK(os::run(client.read()).ends_with("size 2"));
}
