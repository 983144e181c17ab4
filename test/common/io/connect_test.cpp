#include "common/io/connect.hpp"

#include <catch2/catch_test_macros.hpp>

#include "support/loopback.hpp"

using namespace interlink;

TEST_CASE("a silent address leaves time for the next") {
  // A listener whose backlog is full drops each SYN.
  const loopback_listener silent("127.0.0.1", 0, 0);
  const auto filler = io::run(io::connect_to_any({"127.0.0.1"}, silent.port, steady_now() + 60s));
  REQUIRE(filler);
  CHECK(io::run(io::connect_to_any({"127.0.0.1"}, silent.port, steady_now() + 5ms)).error().message ==
        "connection timed out");

  const loopback_listener alive("127.0.0.3", silent.port);
  const auto connection =
      io::run(io::connect_to_any({"127.0.0.1", "127.0.0.2", "127.0.0.3"}, silent.port, steady_now() + 60s));
  REQUIRE(connection);
  const io::file accepted(accept(alive.socket.get(), nullptr, nullptr));
  REQUIRE(accepted.write("hello"));
  CHECK(io::run(connection->read()) == "hello");
}

TEST_CASE("a look-up that is not done in time does not deny the host") {
  for (int tries = 0; tries < 20; ++tries) {
    const auto found = io::run(io::resolve("localhost", steady_now()));
    CHECK((found || found.error().message.contains("timed out")));
  }
}

TEST_CASE("a connection that is cut is told from one that ends") {
  const auto [caller, callee] = loopback_listener().connect();
  bool is_cut = true;
  SECTION("the peer closes") {
    callee.close();
    is_cut = false;
  }
  SECTION("the peer resets") { callee.reset(); }
  SECTION("a write has taken the error") {
    callee.reset();
    while (io::run(caller.write("x"))) continue;
  }
  SECTION("the deadline passes") { caller.close_at(steady_now()); }
  CHECK(io::run(caller.read()).empty());
  CHECK(caller.was_cut() == is_cut);
}
