#include "daemon/server/server.hpp"

#include "daemon/server/eviction_order.hpp"
#include "daemon/server/reader.hpp"
#include "support/loopback.hpp"
#include "support/metric_value.hpp"
#include "support/property.hpp"

using namespace interlink;

namespace {

task<std::optional<std::string>> empty_chunk() {
  co_await io::sleep_for(1ms);
  co_return "";
}

task<> throw_later(std::shared_ptr<io::connection> /*peer*/, std::string /*unread*/) {
  co_await io::yield();
  throw std::logic_error("a bug");
}

task<http::reply> echo_size(http::request* request) {
  if (request->path == "/bug") throw std::logic_error("a bug");
  if (request->path != "/anonymous") request->mark_authorized();
  if (request->path == "/stuck") co_await io::sleep_for(24h);
  http::reply special;
  if (request->path == "/follow") {
    special.more = empty_chunk;
    special.owner = io::quota_owner{"tests", request->query};
  }
  if (request->path == "/broken-stream")
    special.more = []() -> task<std::optional<std::string>> { throw std::logic_error("a bug"); };
  if (request->path == "/broken-upgrade") special.take_over = throw_later;
  if (special.more || special.take_over) co_return special;
  co_return http::reply{.body = cat("size ", request->body.size())};
}

struct test_server {
  explicit test_server(http::limits bounds)
      : listener([](http::request& request) { return echo_size(&request); }, bounds) {}

  [[nodiscard]] io::stream send(std::string bytes) const {
    auto client =
        io::run(io::stream::connect("127.0.0.1", static_cast<std::uint16_t>(port), steady_now() + 60s)).value();
    io::run(client.write(std::move(bytes)));
    return client;
  }

  http::server listener;
  int port = listener.listen("127.0.0.1", 0).value();
};

std::string read_to_the_end(const io::stream& client) {
  std::string all;
  for (auto more = io::run(client.read()); !more.empty(); more = io::run(client.read())) all += more;
  return all;
}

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
      offered.erase(0, reader.feed(offered).value());
    }
    RC_ASSERT(reader.is_done() && request.body == body && request.path == "/status" && request.query == "a=b" &&
              request.session == "s");
  });
}

TEST_CASE("clients that are silent or slow are dropped") {
  const test_server server({.request = 10ms});
  for (const auto* sent : {"", "GET / HT", "GET / HTTP/1.1\r\nContent-Length: 5\r\n\r\nab"}) {
    const auto client = server.send(sent);
    CHECK(io::run(client.read()).empty());
    CHECK(client.is_open());
  }
}

TEST_CASE("connections and bodies past the server's means get 503") {
  const test_server server({.connections = 1, .body_memory = 100'000});
  const auto first = server.send("GET / HTTP/1.1\r\nExpect: 100-continue\r\nContent-Length: 200000\r\n\r\n");
  CHECK(io::run(first.read()).starts_with("HTTP/1.1 100"));
  CHECK(io::run(server.send("GET / HTTP/1.1\r\n\r\n").read()).contains("connections"));
  io::run(first.write(std::string(200'000, 'x')));
  CHECK(io::run(first.read()).starts_with("HTTP/1.1 503"));
}

TEST_CASE("a bug in a handler is one 500") {
  const test_server server({});
  const auto client = server.send("GET /bug HTTP/1.1\r\n\r\n");
  CHECK(io::run(client.read()).starts_with("HTTP/1.1 500"));
  io::run(client.write("PUT / HTTP/1.1\r\nContent-Length: 2\r\n\r\nab"));
  CHECK(io::run(client.read()).ends_with("size 2"));
}

TEST_CASE("a bug in a stream or after an upgrade ends that connection alone, and not as if it were whole") {
  const test_server server({});
  CHECK_FALSE(read_to_the_end(server.send("GET /broken-stream HTTP/1.1\r\n\r\n")).ends_with("\r\n0\r\n\r\n"));
  const auto unchunked = server.send("GET /broken-stream HTTP/1.0\r\n\r\n");
  read_to_the_end(unchunked);
  CHECK(unchunked.was_cut());
  CHECK(read_to_the_end(server.send("GET /broken-upgrade HTTP/1.1\r\n\r\n")).starts_with("HTTP/1.1 101"));
  CHECK(io::run(server.send("GET / HTTP/1.1\r\n\r\n").read()).starts_with("HTTP/1.1 200"));
}

TEST_CASE("the connection that gives way is the oldest of the source with the most") {
  for_all([](const std::vector<std::uint8_t>& arrivals) {
    http::eviction_order<std::size_t> order;
    const auto source_of = [&](std::size_t index) { return cat(arrivals[index] % 4); };
    std::map<std::size_t, std::uint64_t> tickets;
    for (std::size_t index = 0; index < arrivals.size(); ++index) tickets[index] = order.add(source_of(index), index);
    while (const auto next = order.next()) {
      std::map<std::string, int> counts;
      for (const auto& [index, ticket] : tickets) ++counts[source_of(index)];
      const auto largest = counts[source_of(*next)];
      for (const auto& [index, ticket] : tickets)
        RC_ASSERT(counts[source_of(index)] < largest + (index >= *next ? 1 : 0));
      order.remove(source_of(*next), tickets.extract(*next).mapped());
    }
    RC_ASSERT(tickets.empty());
  });
}

TEST_CASE("callers without a credential give way to those with one") {
  const test_server server({.name = "guarded", .connections = 4, .requires_auth = true});
  const auto follower = server.send("GET /follow HTTP/1.1\r\n\r\n");
  REQUIRE(io::run(follower.read()).starts_with("HTTP/1.1 200"));
  std::vector<io::stream> silent;
  for (int count = 0; count < 10; ++count) silent.push_back(server.send(""));
  CHECK(io::run(server.send("GET / HTTP/1.1\r\n\r\n").read()).starts_with("HTTP/1.1 200"));
  CHECK(io::run(silent.front().read()).empty());
  CHECK_FALSE(follower.read_now());
  CHECK(metric_value(R"(interlink_limit_refusals_total{limit="guarded_connections"})") == 8);
  CHECK(read_to_the_end(server.send("GET /anonymous HTTP/1.1\r\n\r\n")).contains("Connection: close"));
}

TEST_CASE("one pod's streams leave room for another's") {
  const test_server server({.streams_per_pod = 1});
  const auto is_served = [](const io::stream& client) { return io::run(client.read()).starts_with("HTTP/1.1 200"); };
  const auto first = server.send("GET /follow?one HTTP/1.1\r\n\r\n");
  REQUIRE(is_served(first));
  CHECK(io::run(server.send("GET /follow?one HTTP/1.1\r\n\r\n").read()).starts_with("HTTP/1.1 429"));
  CHECK(is_served(server.send("GET /follow?other HTTP/1.1\r\n\r\n")));
  first.close();
  CHECK(run_until([&] { return is_served(server.send("GET /follow?one HTTP/1.1\r\n\r\n")); }));
}

TEST_CASE("a server that stops answers every request that has reached it") {
  test_server server({});
  const auto kept_alive = server.send("GET / HTTP/1.1\r\n\r\n");
  io::run(kept_alive.read());
  const auto half_sent = server.send("PUT / HTTP/1.1\r\nContent-Length: 2\r\n\r\na");
  // The loop does not run for this one, so the kernel alone knows of it.
  io::file unaccepted(socket(AF_INET, SOCK_STREAM, 0));
  const sockaddr_in where{AF_INET, htons(static_cast<std::uint16_t>(server.port)), {htonl(INADDR_LOOPBACK)}};
  REQUIRE(connect(unaccepted.get(), reinterpret_cast<const sockaddr*>(&where), sizeof where) == 0);
  REQUIRE(unaccepted.write("GET / HTTP/1.1\r\n\r\n"));

  server.listener.close();
  io::run(kept_alive.write("GET / HTTP/1.1\r\n\r\n"));
  io::task_group tasks;
  tasks.spawn("a test", [](io::stream late) -> task<> {
    co_await io::sleep_for(50ms);
    co_await late.write("b");
  }(half_sent));
  io::run(server.listener.drain(steady_now() + 60s));
  for (const auto& each : {kept_alive, half_sent, io::stream(std::move(unaccepted))}) {
    const auto answer = read_to_the_end(each);
    CHECK((answer.starts_with("HTTP/1.1 200") && answer.contains("Connection: close")));
  }
}

TEST_CASE("a server that is destroyed cancels its handlers and closes its connections") {
  const auto exceptions = metric_value("interlink_exceptions_total");
  std::optional<test_server> server(std::in_place, http::limits{});
  const auto stuck = server->send("GET /stuck HTTP/1.1\r\n\r\n");
  const auto follower = server->send("GET /follow HTTP/1.1\r\n\r\n");
  REQUIRE(io::run(follower.read()).starts_with("HTTP/1.1 200"));
  server.reset();
  CHECK(read_to_the_end(stuck).empty());
  CHECK(read_to_the_end(follower).empty());
  CHECK(metric_value("interlink_exceptions_total") == exceptions);
}

TEST_CASE("the log names a request's session only if it has one") {
  CHECK(http::request{}.session_tag().empty());
  CHECK(http::request{.session = "Create#1"}.session_tag() == " [Create#1]");
}
