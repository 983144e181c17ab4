#include "common/link/bridge.hpp"

#include "support/loopback.hpp"
#include "support/property.hpp"

using namespace interlink;

namespace {

task<> run_bridge(os::stream socket, link::stream_ptr peer, link::lane outgoing) {
  co_await link::bridge(std::move(socket), std::move(peer), outgoing);
}

/// A TCP connection from `client` to `server` that passes a link, as port-forward makes it.
struct forwarded_connection {
  forwarded_connection() {
    const auto [near_end, far_end] = listener.connect();
    os::stream from_client;
    os::stream to_server;
    std::tie(client, from_client) = listener.connect();
    std::tie(to_server, server) = listener.connect();
    const auto runner = std::make_shared<link::multiplexer>([to_server](link::stream_ptr opened) {
      os::spawn(run_bridge(to_server, std::move(opened), link::lane::output));
    });
    os::spawn(link::multiplexer::run(runner, std::make_shared<os::channel>(far_end), false));
    os::spawn(link::multiplexer::run(daemon, std::make_shared<os::channel>(near_end), false));
    os::spawn(run_bridge(from_client, daemon->open(link::large_window).value(), link::lane::input));
  }
  forwarded_connection(const forwarded_connection&) = delete;
  forwarded_connection& operator=(const forwarded_connection&) = delete;
  ~forwarded_connection() { daemon->end(); }  // NOLINT(bugprone-exception-escape)

  loopback_listener listener;
  std::shared_ptr<link::multiplexer> daemon = std::make_shared<link::multiplexer>();
  os::stream client;
  os::stream server;
};

task<> send_for_ever(link::stream_ptr peer) {
  for (bool is_sent = true; is_sent;)
    is_sent = co_await peer->send(link::lane::input, std::string(link::largest_payload, 'x'));
}

task<> send_once(link::stream_ptr peer, bool* is_sent) { *is_sent = co_await peer->send(link::lane::request, "{}"); }

}  // namespace

TEST_CASE("a forwarded connection ends at one side as it did at the other") {
  const forwarded_connection ends;
  os::run(ends.server.write("a part"));
  REQUIRE(os::run(ends.client.read()) == "a part");
  SECTION("in order") {
    ends.server.close();
    CHECK((os::run(ends.client.read()).empty() && !ends.client.was_cut()));
  }
  SECTION("by the server's reset, after its last words") {
    os::run(ends.server.write("sorry"));
    ends.server.reset();
    CHECK(os::run(ends.client.read()) == "sorry");
    CHECK((os::run(ends.client.read()).empty() && ends.client.was_cut()));
  }
  SECTION("by the client's reset") {
    ends.client.reset();
    CHECK((os::run(ends.server.read()).empty() && ends.server.was_cut()));
  }
  SECTION("with the link") {
    ends.daemon->end();
    for (const auto& each : {ends.client, ends.server}) CHECK((os::run(each.read()).empty() && each.was_cut()));
  }
}

TEST_CASE("uploads that keep the link full leave a new stream its turn") {
  const auto daemon = std::make_shared<link::multiplexer>();
  for (int count = 0; count < 8; ++count) os::spawn(send_for_ever(daemon->open(link::large_window).value()));
  bool is_sent = false;
  os::run(os::sleep_for(1ms));
  os::spawn(send_once(daemon->open(link::small_window).value(), &is_sent));
  // In the order of their ids, it would come only after the uploads had used up their windows, some 30 rounds.
  for (int round = 0; round < 10 && !is_sent; ++round) {
    os::run(os::sleep_for(1ms));
    daemon->take_output();
  }
  CHECK(is_sent);
  daemon->end();
  os::run(os::sleep_for(1ms));
}
